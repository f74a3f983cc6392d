/* scheduler_state.h: what the scheduler's three files share. scheduler.c decides, and the other two
 * take the jobs' and the workers' events. The calls here expect the scheduler's lock to be held. */
#pragma once
#include "base/thread.h"
#include "scheduler.h"
#include <sys/queue.h>

enum {
    MOST_JOBS = 4096,
    MOST_ATTEMPTS = 3,
    /* A worker with a full disk fails at once, and would otherwise be the first to be free. */
    FAULTS_TO_SET_ASIDE = 2,
    ASIDE_MS = 60000,
    /* How long a stage waits for a fitting worker after the server starts or a worker is lost. */
    GRACE_MS = 5000,
    TASK_BUCKETS = 1 << 12,
    PEAK_CELLS = 1 << 14,
    UNKNOWN_PEAK = 700 << 20,
    /* A task that ends between a job's look in the store and its submit is still found. */
    LINGER_MS = 2000,
};

struct share {
    LIST_ENTRY(share) link;
    struct arena arena;
    const char *user;
    size_t holders, running;
};

struct letter {
    STAILQ_ENTRY(letter) link;
    size_t node;
    bool shared;
    struct buf event;
};

struct seat {
    struct arena arena;
    struct scheduler *scheduler;
    const char *team, *job_id;
    struct share *share;
    uint64_t number;
    uint64_t stages_seen; /* `stages_run` before the job last looked in the store */
    int wake;
    struct digest last_worker; /* which already holds this job's files */
    STAILQ_HEAD(, letter) letters;
    LIST_HEAD(, watch) watches;
};

struct watch {
    LIST_ENTRY(watch) of_task, of_seat;
    struct seat *seat;
    struct task *task;
    size_t node;
    bool shared;
};

TAILQ_HEAD(tasks, task);
struct task {
    struct arena arena;
    LIST_ENTRY(task) in_bucket;
    TAILQ_ENTRY(task) link;
    struct tasks *list; /* the queue, a worker's tasks, or the finished ones */
    struct worker *worker;
    uint64_t id, job_number, memory;
    struct digest key, early;
    struct span stage, result;
    const char *team, *job_id, *processor;
    const char *gpu; /* NULL unless it needs one; it then takes that instead of a slot */
    struct digests code, lacking;
    struct strs traits;
    struct share *share;
    size_t peak_cell;
    unsigned urgency, attempts;
    bool is_sent, is_cancelled, is_cancel_sent;
    int64_t finished_ms;
    uint64_t finished_as; /* `stages_run` with this one; 0 until then */
    LIST_HEAD(, watch) watches;
};

struct worker {
    struct arena arena;
    LIST_ENTRY(worker) link;
    struct digest id;
    struct span encoded_offer;
    struct worker_offer offer;
    struct tasks tasks;
    uint64_t busy, memory_in_use;
    int wake; /* -1 between polls */
    int64_t seen_ms;
    bool is_retiring;
    char team[LONGEST_TEAM + 1]; /* the only one that it serves; "" for all */
    unsigned faults;             /* in a row */
    int64_t aside_until_ms;
};

struct scheduler {
    pthread_mutex_t lock;
    LIST_HEAD(, worker) workers;
    LIST_HEAD(, share) shares;
    LIST_HEAD(, task) buckets[TASK_BUCKETS];
    struct tasks queue, finished;
    uint64_t numbers, jobs, stages_run;
    int64_t now_ms, grace_until_ms;
    uint64_t peaks[PEAK_CELLS];
    struct {
        void (*hear)(void *context, struct span news);
        void *context;
    } listeners[TOPICS];
};

struct share *share_hold(struct scheduler *scheduler, const char *user);
void share_drop(struct share *share);
void worker_wake(const struct worker *worker);
void task_move(struct task *task, struct tasks *list, struct worker *worker);
void task_free(struct task *task);
void watch_post(struct watch *watch, const struct event *event);
void watch_end(struct watch *watch);
void task_tell_watchers(struct task *task, const struct event *event);
void task_fail(struct task *task, const struct err *err);
void task_retry(struct scheduler *scheduler, struct task *task, const struct err *why);
void scheduler_dispatch(struct scheduler *scheduler);
void task_refuse_if_hopeless(struct scheduler *scheduler, struct task *task);
void worker_remove(struct scheduler *scheduler, struct worker *worker, const char *why);
