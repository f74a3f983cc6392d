/* scheduler.h: which worker runs which stage. It takes events and the time, and touches no socket
 * and no disk. Equal stages of one team run once. Safe to call from any thread.
 * It is the farm's only scheduler, or one of several that share a ledger (scheduler/ledger.h). */
#pragma once
#include "graph/runner.h"
#include "net/json.h"
#include "net/protocol.h"
#include "tokens.h"

/* A stage that no worker can run waits `worker_wait_ms` for one that can. */
struct scheduler *scheduler_new(int64_t now_ms, int64_t worker_wait_ms);
void scheduler_free(struct scheduler *scheduler);
/* Gives up on silent peers, and on stages that nobody can run. Call it a few times a second. */
void scheduler_tick(struct scheduler *scheduler, int64_t now_ms);
/* Fails with ERR_UNREACHABLE while the shared ledger has long been out of reach. */
bool scheduler_check(struct scheduler *scheduler, struct err *err);
/* Refuses new jobs from now on, and gives how many of this server's are open. */
size_t scheduler_drain(struct scheduler *scheduler);
/* The workers that serve `team` (NULL for all), and the waiting stages by the kind of worker that
 * they need. */
json_t *scheduler_describe(struct scheduler *scheduler, const char *team);
/* Whether some worker of that team has this program or library of its own. */
bool scheduler_has_tool(struct scheduler *scheduler, const char *team, const struct digest *id);

/* News for all of a farm's servers, this one too. It may be lost. `hear` runs on any thread, and
 * must not call the scheduler. */
enum topic {
    TOPIC_JOB_ENDED,
    TOPIC_BLOB_LOST, /* empty if any may have been */
    TOPICS
};
void scheduler_listen(struct scheduler *scheduler, enum topic topic,
                      void (*hear)(void *context, struct span news), void *context);
void scheduler_announce(struct scheduler *scheduler, enum topic topic, struct span news);

/* A job's side. `wake`, an eventfd, is written when the job has events. NULL if the job is refused.
 * The seat borrows the token's team and the id. */
struct seat *seat_open(struct scheduler *scheduler, const struct token *token, const char *job_id,
                       int wake, struct err *err);
/* Cancels each stage that no other job waits for. */
void seat_close(struct seat *seat);

struct demand {
    size_t node;
    const struct stage *stage;
    unsigned urgency;
    struct strs traits;     /* that the worker must have, beside the stage's own */
    struct digests code;    /* the stage's programs and libraries */
    struct digests lacking; /* those of its blobs that only a worker's own tools can supply */
};
void seat_submit(struct seat *seat, const struct demand *demand, int64_t now_ms);
/* Cancels one stage, unless another job waits for it. */
void seat_withdraw(struct seat *seat, size_t node);
/* The event's result lives in `arena`. False if there is none, after which the job may look in
 * the store and submit what it lacks. */
bool seat_next_event(struct seat *seat, struct arena *arena, struct event *event);

/* A worker's side. `owner` is the digest of its token, so that no other token can act for it.
 * These calls wait for the ledger, and fail with ERR_UNREACHABLE if it does not answer. */
struct worker_name {
    struct digest owner;
    const char *session;
};
struct poll {
    struct worker_name name;
    const char *team;
    struct span offer;
    struct task_ids running;
    int wake; /* an eventfd, written when there are orders */
};
/* Begins a poll, which the scheduler borrows until scheduler_take_orders. Stages that the worker
 * holds but does not run are queued again. */
bool scheduler_poll(struct scheduler *scheduler, const struct poll *poll, struct err *err);
/* Ends the poll: writes the ids to cancel, then each new task's id, job and stage. */
void scheduler_take_orders(struct scheduler *scheduler, const struct poll *poll, struct buf *out);
/* The worker is leaving: it gets nothing new, and if `gone`, its stages run elsewhere at once. */
bool scheduler_retire(struct scheduler *scheduler, const struct worker_name *name, bool gone,
                      struct err *err);
/* Copies a task's team and stage. Fails with ERR_NOT_FOUND unless the task is this worker's. */
bool scheduler_find_task(struct scheduler *scheduler, const struct worker_name *name, uint64_t id,
                         struct arena *arena, const char **team, struct stage *stage,
                         struct err *err);
/* A report on a task that the worker no longer holds changes nothing. */
bool scheduler_report(struct scheduler *scheduler, const struct worker_name *name, uint64_t id,
                      const struct event *event, struct err *err);
