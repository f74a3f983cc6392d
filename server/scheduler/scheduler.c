/* The scheduler as a whole: its life, its clock and its news. */
#include "scheduler/state.h"
#include <stdlib.h>
#include <sys/random.h>

struct scheduler *scheduler_new(int64_t now_ms, int64_t worker_wait_ms)
{
    struct scheduler *scheduler = must_have(calloc(1, sizeof *scheduler));
    pthread_mutex_init(&scheduler->lock, NULL);
    pthread_cond_init(&scheduler->has_proposals, NULL);
    TAILQ_INIT(&scheduler->finished);
    TAILQ_INIT(&scheduler->barriers);
    scheduler->now_ms = scheduler->heard_ms = now_ms;
    scheduler->grace_until_ms = now_ms + GRACE_MS;
    scheduler->worker_wait_ms = worker_wait_ms;
    /* Its leases and versions must match no other server's, nor its own from before a restart. */
    if (getentropy(&scheduler->id, sizeof scheduler->id) < 0)
        must_have(NULL);
    scheduler->numbers = scheduler->id >> 1;
    return scheduler;
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc): it does not see that LIST_REMOVE unlinks.
void scheduler_free(struct scheduler *scheduler)
{
    while (!LIST_EMPTY(&scheduler->tasks))
        task_free(scheduler, LIST_FIRST(&scheduler->tasks));
    while (!LIST_EMPTY(&scheduler->workers))
        worker_free(scheduler, LIST_FIRST(&scheduler->workers));
    while (!LIST_EMPTY(&scheduler->peers))
        peer_free(scheduler, LIST_FIRST(&scheduler->peers));
    buf_release(&scheduler->proposals);
    free(scheduler);
}
// NOLINTEND(clang-analyzer-unix.Malloc)

static void refuse_the_hopeless(struct scheduler *scheduler)
{
    struct err why;
    struct lane *lane;
    LIST_FOREACH (lane, &scheduler->lanes, link)
        for (struct task *task = TAILQ_FIRST(&lane->tasks);
             task && policy_is_hopeless(scheduler, task, &why); task = TAILQ_NEXT(task, link))
            if (task->record.version && !LIST_EMPTY(&task->watches))
                task_refuse(scheduler, task, &why);
}

static void refuse_all(struct scheduler *scheduler, const struct err *why)
{
    for (struct task *task = LIST_FIRST(&scheduler->tasks), *next; task; task = next) {
        next = LIST_NEXT(task, of_all);
        task_refuse(scheduler, task, why);
    }
}

static void renew(struct scheduler *scheduler)
{
    if (scheduler->now_ms - scheduler->renewed_ms >= RENEW_MS)
        peer_renew(scheduler);
    /* A ledger that was emptied refuses our changes without a word. */
    if (!scheduler->outage.code && scheduler->now_ms - scheduler->renewed_ms > LEDGER_MS) {
        err_set(&scheduler->outage, ERR_UNREACHABLE, "it does not take this server's changes");
        pthread_cond_signal(&scheduler->has_proposals);
    }
}

void scheduler_tick(struct scheduler *scheduler, int64_t now_ms)
{
    struct err why;
    SCHEDULING(scheduler);
    scheduler->now_ms = now_ms;
    scheduler->should_dispatch = true;
    renew(scheduler);
    members_expire(scheduler);
    if (ledger_is_lost(scheduler, &why))
        refuse_all(scheduler, &why);
    refuse_the_hopeless(scheduler);
    for (struct task *task = TAILQ_FIRST(&scheduler->finished), *next;
         task && now_ms - task->since_ms > LINGER_MS; task = next) {
        next = TAILQ_NEXT(task, link);
        task_free(scheduler, task);
    }
}

bool scheduler_check(struct scheduler *scheduler, struct err *err)
{
    LOCKED(&scheduler->lock);
    return !ledger_is_lost(scheduler, err);
}

size_t scheduler_drain(struct scheduler *scheduler)
{
    LOCKED(&scheduler->lock);
    scheduler->is_draining = true;
    return scheduler->jobs;
}

bool scheduler_has_tool(struct scheduler *scheduler, const char *team, const struct digest *id)
{
    LOCKED(&scheduler->lock);
    const struct worker *worker;
    LIST_FOREACH (worker, &scheduler->workers, link)
        if (worker_serves(worker, team) && worker_has_tool(worker, id))
            return true;
    return false;
}

void scheduler_listen(struct scheduler *scheduler, enum topic topic,
                      void (*hear)(void *context, struct span news), void *context)
{
    LOCKED(&scheduler->lock);
    scheduler->listeners[topic].hear = hear;
    scheduler->listeners[topic].context = context;
}

void scheduler_announce(struct scheduler *scheduler, enum topic topic, struct span news)
{
    SCHEDULING(scheduler);
    news_propose(scheduler, topic, NULL, news);
}
