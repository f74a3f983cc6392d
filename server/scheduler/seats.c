/* The jobs' side. */
#include "base/clock.h"
#include "graph/traits.h"
#include "scheduler/state.h"
#include <stdlib.h>
#include <sys/eventfd.h>

static struct digest user_key(const struct token *token)
{
    BUF(name);
    put_text(&name, token->team);
    put_text(&name, token->name);
    return digest_of(buf_span(&name));
}

static bool admit(struct scheduler *scheduler, const struct token *token, const struct digest *user,
                  struct err *err)
{
    const struct share *share = index_find(&scheduler->share_index, user);
    /* By default, one user cannot take all the seats. */
    uint64_t quota = token->quotas.jobs ?: MOST_JOBS / 2;
    if (scheduler->is_draining)
        return err_set(err, ERR_UNREACHABLE, "the server is stopping");
    if (scheduler->jobs >= MOST_JOBS)
        return err_set(err, ERR_BUSY, "the server is at its limit of %d jobs at once", MOST_JOBS);
    if (share && share->seats >= quota)
        return err_set(err, ERR_BUSY, "the token '%s' is at its limit of %llu jobs at once",
                       token->name, (unsigned long long)quota);
    return !ledger_is_lost(scheduler, err);
}

struct seat *seat_open(struct scheduler *scheduler, const struct token *token, const char *job_id,
                       int wake, struct err *err)
{
    struct digest user = user_key(token);
    LOCKED(&scheduler->lock);
    if (!admit(scheduler, token, &user, err))
        return NULL;
    struct seat *seat = must_have(calloc(1, sizeof *seat));
    *seat = (struct seat){ .scheduler = scheduler,
                           .team = token->team,
                           .job_id = job_id,
                           .wake = wake,
                           .number = ++scheduler->numbers,
                           .most_slots = token->quotas.slots,
                           .share = share_hold(scheduler, &user) };
    /* The time of day, so that the jobs of different servers have an order. */
    uint64_t now = (uint64_t)clock_wall_ms() << 10;
    seat->order = scheduler->last_order =
        now > scheduler->last_order ? now : scheduler->last_order + 1;
    STAILQ_INIT(&seat->letters);
    seat->share->seats++;
    scheduler->jobs++;
    return seat;
}

static void watch_post(struct watch *watch, const struct event *event)
{
    struct letter *letter = must_have(calloc(1, sizeof *letter));
    letter->node = watch->node;
    letter->shared = watch->shared;
    event_encode(event, &letter->event);
    STAILQ_INSERT_TAIL(&watch->seat->letters, letter, link);
    eventfd_write(watch->seat->wake, 1);
}

static void watch_end(struct watch *watch)
{
    LIST_REMOVE(watch, of_task);
    LIST_REMOVE(watch, of_seat);
}

void task_tell_watchers(struct task *task, const struct event *event)
{
    for (struct watch *watch = LIST_FIRST(&task->watches), *next; watch; watch = next) {
        next = LIST_NEXT(watch, of_task);
        watch_post(watch, event);
        if (event->kind >= EVENT_RESULT)
            watch_end(watch);
    }
}

static void leave_task(struct scheduler *scheduler, struct watch *watch)
{
    watch_end(watch);
    if (LIST_EMPTY(&watch->task->watches))
        task_settle(scheduler, watch->task);
    else if (!watch->shared)
        LIST_FIRST(&watch->task->watches)->shared = false;
}

void seat_withdraw(struct seat *seat, size_t node)
{
    struct scheduler *scheduler = seat->scheduler;
    SCHEDULING(scheduler);
    struct watch *watch = LIST_FIRST(&seat->watches);
    while (watch && watch->node != node)
        watch = LIST_NEXT(watch, of_seat);
    if (watch)
        leave_task(scheduler, watch);
}

static void leave_tasks(struct seat *seat)
{
    struct scheduler *scheduler = seat->scheduler;
    SCHEDULING(scheduler);
    while (!LIST_EMPTY(&seat->watches))
        leave_task(scheduler, LIST_FIRST(&seat->watches));
    seat->share->seats--;
    share_drop(scheduler, seat->share);
    scheduler->jobs--;
}

void seat_close(struct seat *seat)
{
    ARENA(arena);
    leave_tasks(seat);
    for (struct event unread; seat_next_event(seat, &arena, &unread);)
        continue;
    arena_release(&seat->arena);
    free(seat);
}

/* An edited file needs about as much memory as it did before the edit. */
static uint64_t peak_name_of(const struct seat *seat, const struct stage *stage)
{
    BUF(name);
    put_text(&name, seat->team);
    put_number(&name, stage->tool);
    put_text(&name, stage->inputs.n ? stage->inputs.at[0].path : "");
    struct digest digest = digest_of(buf_span(&name));
    return digest_number(&digest);
}

static void describe_work(const struct seat *seat, const struct demand *demand, struct buf *body)
{
    ARENA(arena);
    BUF(stage);
    stage_encode(demand->stage, &stage);
    struct request_for_work work = { { seat->share->key, seat->most_slots, seat->team,
                                       demand->stage->processor, demand->stage->gpu.name,
                                       stage_traits(demand->stage, &arena), demand->code,
                                       demand->lacking },
                                     seat->job_id,
                                     seat->order,
                                     demand->urgency,
                                     peak_name_of(seat, demand->stage),
                                     buf_span(&stage) };
    EACH (trait, &demand->traits)
        strs_add(&arena, &work.needs.traits, *trait);
    work_encode(&work, body);
}

static struct digest task_key(const struct seat *seat, const struct demand *demand)
{
    BUF(bytes);
    struct digest stage = stage_key(demand->stage);
    put_text(&bytes, seat->team);
    put_digest(&bytes, &stage);
    /* A job that has since sent the tools must not join a task that still waits for them. */
    put_number(&bytes, demand->lacking.n > 0);
    if (stage_uses_gpu(demand->stage)) {
        put_number(&bytes, seat->number);
        put_number(&bytes, demand->node);
    }
    return digest_of(buf_span(&bytes));
}

static void post_result(struct watch *watch, const struct task *task)
{
    ARENA(arena);
    struct event event = { 0 };
    event_decode(&(struct wire){ task->result, false }, &arena, &event);
    watch_post(watch, &event);
}

void seat_submit(struct seat *seat, const struct demand *demand, int64_t now_ms)
{
    BUF(body);
    struct digest key = task_key(seat, demand);
    struct scheduler *scheduler = seat->scheduler;
    struct err why;
    describe_work(seat, demand, &body);
    SCHEDULING(scheduler);
    scheduler->now_ms = now_ms > scheduler->now_ms ? now_ms : scheduler->now_ms;
    struct task *task = task_find(scheduler, &key);
    /* The job has looked since, and found no result: it was lost or is not trusted. */
    if (task && task->finished_as && task->finished_as <= seat->stages_seen) {
        task_free(scheduler, task);
        task = NULL;
    }
    struct watch *watch = NEW(&seat->arena, struct watch, 1);
    *watch = (struct watch){ .seat = seat, .node = demand->node, .shared = task };
    if (task && task->finished_as) {
        post_result(watch, task);
        return;
    }
    watch->task = task = task ?: task_new(scheduler, &key, buf_span(&body));
    LIST_INSERT_HEAD(&task->watches, watch, of_task);
    LIST_INSERT_HEAD(&seat->watches, watch, of_seat);
    if (digest_is_set(&task->state.preview.early))
        watch_post(watch, &(struct event){ EVENT_EARLY, .preview = task->state.preview });
    if (!watch->shared && policy_is_hopeless(scheduler, task, &why))
        task_refuse(scheduler, task, &why);
    else
        task_settle(scheduler, task);
}

bool seat_next_event(struct seat *seat, struct arena *arena, struct event *event)
{
    LOCKED(&seat->scheduler->lock);
    seat->stages_seen = seat->scheduler->stages_run;
    struct letter *letter = STAILQ_FIRST(&seat->letters);
    if (!letter)
        return false;
    STAILQ_REMOVE_HEAD(&seat->letters, link);
    *event = (struct event){ .node = letter->node, .shared = letter->shared };
    event_decode(&(struct wire){ span_copy(arena, buf_span(&letter->event)), false }, arena, event);
    buf_release(&letter->event);
    free(letter);
    return true;
}
