#include "scheduler/state.h"

struct share *share_hold(struct scheduler *scheduler, const struct digest *user)
{
    struct share *share = index_find(&scheduler->share_index, user)
                              ?: index_add(&scheduler->share_index, user, sizeof *share);
    share->holders++;
    return share;
}

void share_drop(struct scheduler *scheduler, struct share *share)
{
    if (!--share->holders)
        index_remove(&scheduler->share_index, share);
}

static void count_load(struct task *task, uint64_t step)
{
    *(*task->work.needs.gpu ? &task->worker->busy_gpus : &task->worker->busy) += step;
    task->worker->memory_in_use += step * task->state.memory;
    task->share->running += step;
}

void task_take_out(struct scheduler *scheduler, struct task *task)
{
    if (task->list)
        TAILQ_REMOVE(task->list, task, link);
    if (task->worker) {
        count_load(task, (uint64_t)-1);
        scheduler->should_dispatch = true;
    }
    if (task->lane && !--task->lane->length) {
        LIST_REMOVE(task->lane, link);
        index_remove(&scheduler->lane_index, task->lane);
    }
    task->list = NULL;
    task->lane = NULL;
    task->worker = NULL;
}

void task_put_in_lane(struct scheduler *scheduler, struct task *task)
{
    task_take_out(scheduler, task);
    struct lane *lane = index_find(&scheduler->lane_index, &task->lane_key);
    if (!lane) {
        lane = index_add(&scheduler->lane_index, &task->lane_key, sizeof *lane);
        TAILQ_INIT(&lane->tasks);
        LIST_INSERT_HEAD(&scheduler->lanes, lane, link);
    }
    /* Nearly all are a new job's, which go last, or the next of an old job's, which go early. */
    struct task *first = TAILQ_FIRST(&lane->tasks), *last = TAILQ_LAST(&lane->tasks, tasks);
    while (first && !task_goes_before(task, first) && task_goes_before(task, last)) {
        first = TAILQ_NEXT(first, link);
        last = TAILQ_PREV(last, tasks, link);
    }
    if (!first)
        TAILQ_INSERT_TAIL(&lane->tasks, task, link);
    else if (task_goes_before(task, first))
        TAILQ_INSERT_BEFORE(first, task, link);
    else
        TAILQ_INSERT_AFTER(&lane->tasks, last, task, link);
    lane->length++;
    task->lane = lane;
    task->list = &lane->tasks;
    scheduler->should_dispatch = true;
}

void task_put_with(struct scheduler *scheduler, struct task *task, struct worker *worker)
{
    task_take_out(scheduler, task);
    task->list = &worker->tasks;
    TAILQ_INSERT_TAIL(task->list, task, link);
    task->worker = worker;
    count_load(task, 1);
}

void task_put_aside_as_finished(struct scheduler *scheduler, struct task *task)
{
    task_take_out(scheduler, task);
    task->list = &scheduler->finished;
    TAILQ_INSERT_TAIL(task->list, task, link);
    task->since_ms = scheduler->now_ms;
}
