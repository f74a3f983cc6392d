#include "net/log.h"
#include "scheduler_state.h"
#include <stdlib.h>

static struct digest worker_id(const struct worker_name *name)
{
    BUF(bytes);
    put_digest(&bytes, &name->owner);
    put_text(&bytes, name->session);
    return digest_of(buf_span(&bytes));
}

static struct worker *find_worker(struct scheduler *scheduler, const struct worker_name *name)
{
    struct digest id = worker_id(name);
    struct worker *worker;
    LIST_FOREACH (worker, &scheduler->workers, link)
        if (digest_equal(&worker->id, &id))
            break;
    return worker;
}

static void update_offer(struct worker *worker, struct span offer)
{
    if (span_equal(worker->encoded_offer, offer))
        return;
    arena_release(&worker->arena);
    worker->encoded_offer = span_copy(&worker->arena, offer);
    offer_decode(&(struct wire){ worker->encoded_offer, false }, &worker->arena, &worker->offer);
}

void scheduler_poll(struct scheduler *scheduler, const struct token *token, struct span offer,
                    const struct task_ids *running, int wake, int64_t now_ms)
{
    struct worker_name name = { token->id, get_text(&(struct wire){ offer, false }) };
    struct err dropped;
    err_set(&dropped, ERR_FAULT, "workers dropped the stage %d times", MOST_ATTEMPTS);
    LOCKED(&scheduler->lock);
    struct worker *worker = find_worker(scheduler, &name);
    if (!worker) {
        worker = must_have(calloc(1, sizeof *worker));
        worker->id = worker_id(&name);
        snprintf(worker->team, sizeof worker->team, "%s", token->team);
        TAILQ_INIT(&worker->tasks);
        LIST_INSERT_HEAD(&scheduler->workers, worker, link);
        update_offer(worker, offer);
        LOG("worker-joined", "worker", worker->offer.name);
    }
    update_offer(worker, offer);
    worker->seen_ms = scheduler->now_ms = now_ms;
    worker->wake = wake;
    for (struct task *task = TAILQ_FIRST(&worker->tasks), *next; task; task = next) {
        next = TAILQ_NEXT(task, link);
        if (task->is_sent && !task_ids_has(running, task->id))
            task_retry(scheduler, task, &dropped);
        else if (!task->is_sent || task->is_cancelled != task->is_cancel_sent)
            worker_wake(worker);
    }
    scheduler_dispatch(scheduler);
}

void scheduler_take_orders(struct scheduler *scheduler, const struct worker_name *name, int wake,
                           struct buf *out)
{
    ARENA(arena);
    BUF(starts);
    struct task_ids cancels = { 0 };
    struct task *task;
    LOCKED(&scheduler->lock);
    struct worker *worker = find_worker(scheduler, name);
    /* A newer poll of the same worker has taken over if the eventfd is not ours. */
    if (worker && worker->wake == wake) {
        worker->wake = -1;
        TAILQ_FOREACH (task, &worker->tasks, link) {
            if (task->is_cancelled) {
                *LIST_ADD(&arena, &cancels) = task->id;
                task->is_cancel_sent = true;
            } else if (!task->is_sent) {
                put_number(&starts, task->id);
                put_text(&starts, task->job_id);
                put_bytes(&starts, task->stage);
                task->is_sent = true;
            }
        }
    }
    task_ids_encode(&cancels, out);
    buf_add_span(out, buf_span(&starts));
}

void scheduler_retire(struct scheduler *scheduler, const struct worker_name *name, bool gone)
{
    LOCKED(&scheduler->lock);
    struct worker *worker = find_worker(scheduler, name);
    if (worker && gone)
        worker_remove(scheduler, worker, "worker-left");
    else if (worker)
        worker->is_retiring = true;
    scheduler_dispatch(scheduler);
}

static struct task *find_task(struct scheduler *scheduler, const struct worker_name *name,
                              uint64_t id)
{
    struct worker *worker = find_worker(scheduler, name);
    struct task *task = worker ? TAILQ_FIRST(&worker->tasks) : NULL;
    while (task && task->id != id)
        task = TAILQ_NEXT(task, link);
    return task;
}

bool scheduler_find_task(struct scheduler *scheduler, const struct worker_name *name, uint64_t id,
                         struct arena *arena, const char **team, struct stage *stage,
                         struct err *err)
{
    LOCKED(&scheduler->lock);
    const struct task *task = find_task(scheduler, name, id);
    if (!task)
        return err_set(err, ERR_NOT_FOUND, "the stage is no longer this worker's");
    *team = arena_strdup(arena, task->team);
    stage_decode(&(struct wire){ span_copy(arena, task->stage), false }, arena, stage);
    return true;
}

static void finish_task(struct scheduler *scheduler, struct task *task, const struct event *event)
{
    BUF(result);
    result_encode(&event->result, &result);
    task->result = span_copy(&task->arena, buf_span(&result));
    task_tell_watchers(task, event);
    task->finished_as = ++scheduler->stages_run;
    scheduler->peaks[task->peak_cell] = event->result.peak_memory + 1;
    task->worker->faults = 0;
    task->worker->aside_until_ms = 0;
    task->finished_ms = scheduler->now_ms;
    task_move(task, &scheduler->finished, NULL);
    if (!result_ok(&event->result))
        task_free(task);
}

static void try_again(struct scheduler *scheduler, struct task *task, const struct err *why)
{
    struct worker *worker = task->worker;
    /* A tool that crashes may do so on any worker, so only the machine's own failures count. */
    if (why->code == ERR_SYSTEM && ++worker->faults >= FAULTS_TO_SET_ASIDE) {
        worker->aside_until_ms = scheduler->now_ms + ASIDE_MS;
        LOG("worker-set-aside", "worker", worker->offer.name, "why", why->text);
    }
    /* The kernel may have killed it for memory, so the next run has less company. */
    task_move(task, NULL, NULL);
    task->memory *= 2;
    task_retry(scheduler, task, why);
}

void scheduler_report(struct scheduler *scheduler, const struct worker_name *name, uint64_t id,
                      const struct event *event)
{
    LOCKED(&scheduler->lock);
    struct task *task = find_task(scheduler, name, id);
    if (!task)
        return;
    if (event->kind < EVENT_RESULT) {
        task->early = event->early;
        task_tell_watchers(task, event);
    } else if (event->kind == EVENT_RESULT) {
        finish_task(scheduler, task, event);
    } else if (event->fault.code == ERR_FAULT || event->fault.code == ERR_SYSTEM) {
        try_again(scheduler, task, &event->fault);
    } else {
        task_fail(task, &event->fault);
    }
    scheduler_dispatch(scheduler);
}
