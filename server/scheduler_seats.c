#include "graph/traits.h"
#include "scheduler_state.h"
#include <stdlib.h>

struct seat *seat_open(struct scheduler *scheduler, const struct token *token, const char *job_id,
                       int wake, struct err *err)
{
    LOCKED(&scheduler->lock);
    if (scheduler->jobs >= MOST_JOBS) {
        err_set(err, ERR_BUSY, "the farm is at its limit of %d jobs at once", MOST_JOBS);
        return NULL;
    }
    struct seat *seat = must_have(calloc(1, sizeof *seat));
    *seat = (struct seat){ .scheduler = scheduler,
                           .team = token->team,
                           .job_id = job_id,
                           .wake = wake,
                           .number = scheduler->numbers++ };
    seat->share =
        share_hold(scheduler, arena_printf(&seat->arena, "%s/%s", token->team, token->name));
    STAILQ_INIT(&seat->letters);
    scheduler->jobs++;
    return seat;
}

static void abandon(struct task *task)
{
    if (!task->is_sent) {
        task_free(task);
        return;
    }
    /* It holds its slot until the worker has stopped it. */
    task->is_cancelled = true;
    worker_wake(task->worker);
}

void seat_close(struct seat *seat)
{
    ARENA(arena);
    struct scheduler *scheduler = seat->scheduler;
    pthread_mutex_lock(&scheduler->lock);
    for (struct watch *watch; (watch = LIST_FIRST(&seat->watches));) {
        watch_end(watch);
        if (LIST_EMPTY(&watch->task->watches))
            abandon(watch->task);
        else if (!watch->shared)
            LIST_FIRST(&watch->task->watches)->shared = false;
    }
    share_drop(seat->share);
    scheduler->jobs--;
    scheduler_dispatch(scheduler);
    pthread_mutex_unlock(&scheduler->lock);
    for (struct event unread; seat_next_event(seat, &arena, &unread);)
        continue;
    arena_release(&seat->arena);
    free(seat);
}

static struct digests copy_digests(struct arena *arena, const struct digests *ids)
{
    return (struct digests){ (void *)arena_copy(arena, ids->at, ids->n * sizeof *ids->at), ids->n,
                             ids->n };
}

/* An edited file needs about as much memory as it did before the edit. */
static size_t peak_cell_of(const struct stage *stage)
{
    BUF(name);
    put_number(&name, stage->tool);
    put_text(&name, stage->inputs.n ? stage->inputs.at[0].path : "");
    struct digest digest = digest_of(buf_span(&name));
    return digest_number(&digest) % PEAK_CELLS;
}

static struct task *new_task(struct seat *seat, const struct demand *demand,
                             const struct digest *key)
{
    BUF(stage);
    struct scheduler *scheduler = seat->scheduler;
    struct task *task = must_have(calloc(1, sizeof *task));
    struct arena *arena = &task->arena;
    stage_encode(demand->stage, &stage);
    task->stage = span_copy(arena, buf_span(&stage));
    task->team = arena_strdup(arena, seat->team);
    task->job_id = arena_strdup(arena, seat->job_id);
    task->processor = arena_strdup(arena, demand->stage->processor);
    task->gpu = stage_uses_gpu(demand->stage) ? arena_strdup(arena, demand->stage->gpu.name) : NULL;
    task->code = copy_digests(arena, &demand->code);
    task->lacking = copy_digests(arena, &demand->lacking);
    task->traits = stage_traits(demand->stage, arena);
    EACH (trait, &demand->traits)
        strs_add(arena, &task->traits, arena_strdup(arena, *trait));
    task->id = scheduler->numbers++;
    task->key = *key;
    task->job_number = seat->number;
    task->urgency = demand->urgency;
    task->peak_cell = peak_cell_of(demand->stage);
    task->memory = task->gpu ? 0 : scheduler->peaks[task->peak_cell] ?: UNKNOWN_PEAK;
    task->share = seat->share;
    task->share->holders++;
    LIST_INSERT_HEAD(&scheduler->buckets[digest_number(key) % TASK_BUCKETS], task, in_bucket);
    task_move(task, &scheduler->queue, NULL);
    return task;
}

static struct task *find_equal(struct seat *seat, const struct digest *key)
{
    struct task *task;
    LIST_FOREACH (task, &seat->scheduler->buckets[digest_number(key) % TASK_BUCKETS], in_bucket)
        if (digest_equal(&task->key, key) && text_is(task->team, seat->team) &&
            !task->is_cancelled && !task->gpu &&
            (!task->finished_as || task->finished_as > seat->stages_seen))
            break;
    return task;
}

void seat_submit(struct seat *seat, const struct demand *demand, int64_t now_ms)
{
    struct digest key = stage_key(demand->stage);
    struct scheduler *scheduler = seat->scheduler;
    LOCKED(&scheduler->lock);
    scheduler->now_ms = now_ms;
    struct task *task = find_equal(seat, &key);
    struct watch *watch = NEW(&seat->arena, struct watch, 1);
    *watch = (struct watch){ .seat = seat, .node = demand->node, .shared = task };
    if (task && task->result.n) {
        struct event event = { .kind = EVENT_RESULT };
        result_decode(&(struct wire){ task->result, false }, &seat->arena, &event.result);
        watch_post(watch, &event);
        return;
    }
    watch->task = task = task ? task : new_task(seat, demand, &key);
    LIST_INSERT_HEAD(&task->watches, watch, of_task);
    LIST_INSERT_HEAD(&seat->watches, watch, of_seat);
    if (digest_is_set(&task->early))
        watch_post(watch, &(struct event){ EVENT_EARLY, .early = task->early });
    if (!watch->shared)
        task_refuse_if_hopeless(scheduler, task);
    scheduler_dispatch(scheduler);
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
