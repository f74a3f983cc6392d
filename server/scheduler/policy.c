#include "scheduler/state.h"
#include <stdlib.h>

/* After this long, a worker is emptied for a stage that needs more memory than is ever free. */
enum { STARVING_MS = 15000 };

struct workers LIST_OF(struct worker *);

bool worker_serves(const struct worker *worker, const char *team)
{
    return worker->body.n && (!team || !*worker->team || text_is(worker->team, team));
}

bool worker_has_tool(const struct worker *worker, const struct digest *id)
{
    const struct digests *tools = &worker->offer.tools;
    return tools->n && bsearch(id, tools->at, tools->n, sizeof *id, by_digest);
}

static bool has_all(const struct worker *worker, const struct digests *ids)
{
    EACH (id, ids)
        if (!worker_has_tool(worker, id))
            return false;
    return true;
}

/* With `if_sent`, as it would be once the client has sent what the store lacks. */
static bool can_run(const struct worker *worker, const struct needs *needs, bool if_sent)
{
    const struct worker_offer *offer = &worker->offer;
    EACH (trait, &needs->traits)
        if (!strs_has(&offer->traits, *trait))
            return false;
    return !worker->is_retiring && worker_serves(worker, needs->team) &&
           (!*needs->processor || text_is(offer->processor, needs->processor)) &&
           (!*needs->gpu || strs_has(&offer->gpus, needs->gpu)) &&
           (*needs->gpu || !offer->own_tools_only || has_all(worker, &needs->code)) &&
           (if_sent || has_all(worker, &needs->lacking));
}

static bool is_aside(const struct scheduler *scheduler, const struct worker *worker)
{
    return scheduler->now_ms < worker->aside_until_ms;
}

struct wanted {
    bool if_sent, not_aside;
    uint64_t memory;
};

static bool some_worker_can_run(struct scheduler *scheduler, const struct needs *needs,
                                struct wanted wanted)
{
    const struct worker *worker;
    LIST_FOREACH (worker, &scheduler->workers, link)
        if (!(wanted.not_aside && is_aside(scheduler, worker)) &&
            worker->offer.memory >= wanted.memory && can_run(worker, needs, wanted.if_sent))
            return true;
    return false;
}

bool policy_has_worker_with(struct scheduler *scheduler, const struct task *task, uint64_t memory)
{
    return some_worker_can_run(scheduler, &task->work.needs,
                               (struct wanted){ .not_aside = true, .memory = memory });
}

static uint64_t free_slots(const struct worker *worker)
{
    return worker->busy < worker->offer.slots ? worker->offer.slots - worker->busy : 0;
}

static bool has_room_for(const struct worker *worker, const struct task *task)
{
    const char *wanted = task->work.needs.gpu;
    if (!*wanted)
        return free_slots(worker) && (!worker->reserved || worker->reserved == task) &&
               (!worker->busy ||
                worker->memory_in_use + task->state.memory <= worker->offer.memory);
    long idle = 0;
    const struct task *other;
    EACH (gpu, &worker->offer.gpus)
        idle += text_is(*gpu, wanted);
    TAILQ_FOREACH (other, &worker->tasks, link)
        idle -= text_is(other->work.needs.gpu, wanted);
    return idle > 0;
}

/* In order: one that is not set aside, has memory enough, has not failed this stage, has the job's
 * files, and is emptiest. */
static uint64_t merit(const struct scheduler *scheduler, const struct worker *worker,
                      const struct task *task)
{
    const struct watch *watch = LIST_FIRST(&task->watches);
    const struct digest *key = &worker->record.key;
    uint64_t merit = !is_aside(scheduler, worker);
    merit = merit << 1 | (task->state.memory <= worker->offer.memory);
    merit = merit << 1 | !digest_equal(key, &task->state.worker);
    merit = merit << 1 | (watch && digest_equal(key, &watch->seat->last_worker));
    return merit << 32 | free_slots(worker);
}

/* A worker that is set aside or too small gets only what no other could run. */
static struct worker *choose_worker(struct scheduler *scheduler, const struct workers *waiting,
                                    const struct task *task)
{
    struct worker *best = NULL;
    uint64_t best_merit = 0;
    EACH (worker, waiting) {
        if (!has_room_for(*worker, task))
            continue;
        uint64_t own = merit(scheduler, *worker, task);
        if ((!best || own > best_merit) && can_run(*worker, &task->work.needs, false)) {
            best = *worker;
            best_merit = own;
        }
    }
    if (!best)
        return NULL;
    bool is_small = task->state.memory > best->offer.memory && task->state.memory != UNKNOWN_PEAK;
    bool others_may = (is_small || is_aside(scheduler, best)) &&
                      policy_has_worker_with(scheduler, task, is_small ? task->state.memory : 0);
    return others_may ? NULL : best;
}

/* First the user who has least running, then the oldest job, then the longest chain. */
bool task_goes_before(const struct task *a, const struct task *b)
{
    if (a->share->running != b->share->running)
        return a->share->running < b->share->running;
    return a->work.order != b->work.order ? a->work.order < b->work.order
                                          : a->work.urgency > b->work.urgency;
}

/* NULL if the user is at the quota. */
static struct task *next_in(const struct scheduler *scheduler, const struct lane *lane)
{
    struct task *task = TAILQ_FIRST(&lane->tasks);
    uint64_t quota = task->work.needs.most_slots;
    if (quota && task->share->running >= quota)
        return NULL;
    while (task && (task->record.is_pending || scheduler->now_ms < task->not_before_ms))
        task = TAILQ_NEXT(task, link);
    return task;
}

/* Only the server at which a worker waits gives it work, so no slot is given out twice. A worker
 * between polls may be dead, and gets its turn when it polls again. */
static struct workers list_waiting(struct scheduler *scheduler, struct arena *arena)
{
    struct workers waiting = { 0 };
    struct worker *worker;
    LIST_FOREACH (worker, &scheduler->workers, link) {
        worker->reserved = NULL;
        if (worker->poll && (free_slots(worker) || worker->busy_gpus < worker->offer.gpus.n))
            *LIST_ADD(arena, &waiting) = worker;
    }
    return waiting;
}

static void reserve_for_the_starving(struct scheduler *scheduler, const struct workers *waiting)
{
    const struct lane *lane;
    LIST_FOREACH (lane, &scheduler->lanes, link) {
        const struct task *task = next_in(scheduler, lane);
        if (!task || scheduler->now_ms - task->since_ms < STARVING_MS || *task->work.needs.gpu)
            continue;
        EACH (worker, waiting)
            if (!(*worker)->reserved && free_slots(*worker) && !has_room_for(*worker, task) &&
                can_run(*worker, &task->work.needs, false)) {
                (*worker)->reserved = task;
                break;
            }
    }
}

static void lease(struct scheduler *scheduler, struct task *task, struct worker *worker)
{
    struct task_state state = task->state;
    state.worker = worker->record.key;
    state.lease = task->proposed_lease = ++scheduler->numbers;
    task_propose(scheduler, task, &state, NULL);
    /* It holds the slot until the ledger says who has won it. */
    task_put_with(scheduler, task, worker);
}

void policy_dispatch(struct scheduler *scheduler)
{
    ARENA(arena);
    scheduler->should_dispatch = false;
    if (LIST_EMPTY(&scheduler->lanes))
        return;
    struct workers waiting = list_waiting(scheduler, &arena);
    if (waiting.n)
        reserve_for_the_starving(scheduler, &waiting);
    while (waiting.n) {
        struct task *best = NULL, *task;
        struct worker *chosen = NULL, *worker;
        const struct lane *lane;
        LIST_FOREACH (lane, &scheduler->lanes, link)
            if ((task = next_in(scheduler, lane)) && (!best || task_goes_before(task, best)) &&
                (worker = choose_worker(scheduler, &waiting, task))) {
                best = task;
                chosen = worker;
            }
        if (!best)
            return;
        lease(scheduler, best, chosen);
    }
}

void scheduler_extend_grace(struct scheduler *scheduler, int64_t ms)
{
    if (scheduler->grace_until_ms < scheduler->now_ms + ms)
        scheduler->grace_until_ms = scheduler->now_ms + ms;
}

bool policy_is_hopeless(struct scheduler *scheduler, const struct task *task, struct err *why)
{
    const struct needs *needs = &task->work.needs;
    if (some_worker_can_run(scheduler, needs, (struct wanted){ 0 }))
        return false;
    if (some_worker_can_run(scheduler, needs, (struct wanted){ .if_sent = true }))
        return !err_set(why, ERR_MISSING, "no worker has this stage's tools");
    if (scheduler->now_ms < scheduler->grace_until_ms || scheduler->outage.code ||
        scheduler->now_ms - task->since_ms < scheduler->worker_wait_ms)
        return false;
    if (LIST_EMPTY(&scheduler->workers))
        err_set(why, ERR_NO_WORKER, "the farm has no worker");
    else if (*needs->gpu)
        err_set(why, ERR_NO_WORKER, "no worker of this processor type has a working %s",
                needs->gpu);
    else
        err_set(why, ERR_NO_WORKER,
                "no worker can run this team's stages with this %s machine's tools",
                needs->processor);
    return true;
}
