/* state.h: what the scheduler's files share. The calls here expect its lock to be held. */
#pragma once
#include "base/thread.h"
#include "scheduler.h"
#include <sys/queue.h>

enum {
    MOST_JOBS = 4096,
    MOST_SERVERS = 64,
    /* A stage is given up at this many strikes. */
    MOST_STRIKES = 12,
    STRIKES_FOR_A_CRASH = 4,
    STRIKES_FOR_A_BROKEN_MACHINE = 2,
    STRIKES_FOR_LOST_ORDERS = 1,
    /* A worker with a full disk fails at once, and would otherwise be the first to be free. */
    FAULTS_TO_SET_ASIDE = 2,
    ASIDE_MS = 60000,
    /* How long a stage waits for a fitting worker after the server starts or a worker leaves. */
    GRACE_MS = 5000,
    /* A silent worker may only have been waiting at a frozen server, and be on its way back. */
    GRACE_AFTER_SILENCE_MS = 2 * SILENCE_MS,
    /* Servers and workers renew their records this often. */
    RENEW_MS = 1000,
    /* The longest that the ledger may take to answer. */
    LEDGER_MS = 4000,
    PEAK_CELLS = 1 << 14,
    UNKNOWN_PEAK = 700 << 20,
    /* A task that ends between a job's look in the store and its submit is still found. */
    LINGER_MS = 2000,
};

enum record_kind { RECORD_NONE, RECORD_SERVER, RECORD_WORKER, RECORD_TASK, RECORD_KINDS };
/* The topics of changes that are no record's, after those of scheduler.h. */
enum { TOPIC_BARRIER = TOPICS, TOPIC_OUTPUT, ALL_TOPICS };

/* Whatever is kept in an index starts with its key. */
struct record {
    struct digest key;
    uint64_t version; /* 0 while the ledger has no such record */
    bool is_pending;  /* a change of ours is on its way */
};

struct change {
    enum record_kind kind;
    struct digest key;
    uint64_t before, after;
    struct span body; /* what seldom changes; empty if it has not */
    struct span state;
    struct span note; /* is passed on, but is no part of the record */
};

/* One user's part of the farm. */
struct share {
    struct digest key;
    size_t holders, seats, running;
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
    uint64_t number, order, most_slots;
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

/* Who asks for a stage, and what that asks of a worker. */
struct needs {
    struct digest user;
    uint64_t most_slots; /* for the user; 0 for any number */
    const char *team, *processor;
    const char *gpu; /* "" unless it needs one; it then takes that instead of a slot */
    struct strs traits;
    struct digests code, lacking;
};

/* A task's body. */
struct request_for_work {
    struct needs needs;
    const char *job_id;
    uint64_t order, urgency, peak_name;
    struct span stage;
};

struct task_state {
    struct digest worker;
    struct preview preview;
    uint64_t lease; /* the worker's id for the task; 0 while it waits */
    uint64_t memory, strikes;
    size_t server_count;
    uint64_t servers[MOST_SERVERS]; /* whose jobs wait for it */
};

TAILQ_HEAD(tasks, task);
struct task {
    struct record record;
    struct arena arena;
    LIST_ENTRY(task) of_all;
    struct span body;
    struct request_for_work work;
    struct task_state state;
    struct digest lane_key;
    struct share *share;
    LIST_HEAD(, watch) watches;

    /* It is in its lane, with a worker, among the finished ones, or in no list. */
    TAILQ_ENTRY(task) link;
    struct tasks *list;
    struct lane *lane;
    struct worker *worker;
    int64_t since_ms, not_before_ms;
    uint64_t proposed_lease;
    bool is_newly_leased; /* by this server, which has yet to send it */

    struct span result;
    uint64_t finished_as; /* `stages_run` with this one; 0 until then */
};

/* The waiting tasks that have equal needs, in the order in which they are to run. */
struct lane {
    struct digest key;
    LIST_ENTRY(lane) link;
    struct tasks tasks;
    size_t length;
};

struct worker {
    struct record record;
    struct arena arena;
    LIST_ENTRY(worker) link;
    struct span body;
    const char *team; /* the only one that it serves; "" for all */
    struct worker_offer offer;
    bool is_retiring;
    int64_t seen_ms;

    struct tasks tasks;
    uint64_t busy, busy_gpus, memory_in_use;
    unsigned faults; /* in a row */
    int64_t aside_until_ms;
    const struct poll *poll;     /* NULL unless it is waiting at this server */
    const struct task *reserved; /* it is being emptied for this one */
};

struct peer {
    struct record record; /* its key starts with its id */
    LIST_ENTRY(peer) link;
    struct digest store;
    uint64_t jobs;
    int64_t seen_ms;
};

struct barrier {
    TAILQ_ENTRY(barrier) link;
    uint64_t number;
    pthread_cond_t passed;
    bool is_passed;
};

struct scheduler {
    pthread_mutex_t lock;
    uint64_t id, numbers, last_order, jobs, stages_run;
    int64_t now_ms, grace_until_ms, worker_wait_ms;
    bool is_draining, has_left, should_dispatch;

    void *indexes[RECORD_KINDS], *share_index, *lane_index;
    LIST_HEAD(, peer) peers;
    LIST_HEAD(, worker) workers;
    LIST_HEAD(, task) tasks;
    LIST_HEAD(, lane) lanes;
    struct tasks finished;
    struct peak {
        uint64_t name, memory;
    } peaks[PEAK_CELLS];
    struct {
        void (*hear)(void *context, struct span news);
        void *context;
    } listeners[TOPICS];

    struct buf proposals;
    pthread_cond_t has_proposals;
    TAILQ_HEAD(, barrier) barriers;
    bool is_shared;
    struct digest store;
    struct err outage;            /* set while the ledger is out of reach */
    int64_t heard_ms, renewed_ms; /* the last change applied, and our last renewal proposed */
};

/* ledger.c. SCHEDULING holds the lock until the scope ends, and then acts on what has changed. */
#define SCHEDULING(scheduler)                                                                      \
    SCOPED(scheduler_leave)                                                                        \
    __attribute__((unused)) struct scheduler *held = scheduler_enter(scheduler)
struct scheduler *scheduler_enter(struct scheduler *scheduler);
void scheduler_leave(struct scheduler **scheduler);
/* Nothing else may be proposed for the record until a change to it has been applied. */
void record_propose(struct scheduler *scheduler, struct record *record, struct change change);
void record_propose_removal(struct scheduler *scheduler, struct record *record,
                            enum record_kind kind, struct span note);
void news_propose(struct scheduler *scheduler, unsigned topic, const struct digest *key,
                  struct span news);
/* Lets go of the lock until the copy shows all that the ledger has accepted so far. */
bool ledger_catch_up(struct scheduler *scheduler, struct err *err);
bool ledger_is_lost(const struct scheduler *scheduler, struct err *err);

/* index.c */
void *index_find(void *const *index, const struct digest *key);
/* Adds a zeroed item of that size, which starts with the key. */
void *index_add(void **index, const struct digest *key, size_t size);
/* Also frees the item. */
void index_remove(void **index, void *item);
int by_digest(const void *a, const void *b);

/* members.c: the records of servers and workers. */
void peer_apply(struct scheduler *scheduler, const struct change *change);
bool peer_is_alive(const struct scheduler *scheduler, uint64_t id);
void peer_renew(struct scheduler *scheduler);
void peer_withdraw(struct scheduler *scheduler);
void peer_free(struct scheduler *scheduler, struct peer *peer);
struct worker *worker_find(struct scheduler *scheduler, const struct digest *key);
/* Makes one that offers nothing if there is none. */
struct worker *worker_get(struct scheduler *scheduler, const struct digest *key);
void worker_propose(struct scheduler *scheduler, struct worker *worker, struct span body,
                    bool is_retiring);
void worker_apply(struct scheduler *scheduler, const struct change *change);
void worker_wake(const struct worker *worker);
void worker_free(struct scheduler *scheduler, struct worker *worker);
void members_expire(struct scheduler *scheduler);

/* tasks.c: the records of tasks. */
void work_encode(const struct request_for_work *work, struct buf *out);
struct task *task_find(struct scheduler *scheduler, const struct digest *key);
struct task *task_new(struct scheduler *scheduler, const struct digest *key, struct span body);
void task_free(struct scheduler *scheduler, struct task *task);
/* `event`, which may be NULL, is the cause. */
void task_propose(struct scheduler *scheduler, struct task *task, const struct task_state *state,
                  const struct event *event);
void task_propose_end(struct scheduler *scheduler, struct task *task, const struct event *event);
void task_propose_retry(struct scheduler *scheduler, struct task *task, unsigned strikes,
                        const struct err *why);
void task_apply(struct scheduler *scheduler, const struct change *change);
/* Proposes whatever the record lacks or has too much of. It may free the task. */
void task_settle(struct scheduler *scheduler, struct task *task);
void tasks_settle(struct scheduler *scheduler);
/* Ends the wait of this server's jobs. It may free the task. */
void task_refuse(struct scheduler *scheduler, struct task *task, const struct err *why);

/* places.c: where a task is. Each call takes it from where it was. */
struct share *share_hold(struct scheduler *scheduler, const struct digest *user);
void share_drop(struct scheduler *scheduler, struct share *share);
void task_take_out(struct scheduler *scheduler, struct task *task);
void task_put_in_lane(struct scheduler *scheduler, struct task *task);
void task_put_with(struct scheduler *scheduler, struct task *task, struct worker *worker);
void task_put_aside_as_finished(struct scheduler *scheduler, struct task *task);

/* policy.c: the decisions. */
bool worker_serves(const struct worker *worker, const char *team);
bool worker_has_tool(const struct worker *worker, const struct digest *id);
bool task_goes_before(const struct task *a, const struct task *b);
bool policy_has_worker_with(struct scheduler *scheduler, const struct task *task, uint64_t memory);
void policy_dispatch(struct scheduler *scheduler);
void scheduler_extend_grace(struct scheduler *scheduler, int64_t ms);
/* True, with the reason, if no worker will run it. */
bool policy_is_hopeless(struct scheduler *scheduler, const struct task *task, struct err *why);

/* seats.c */
void task_tell_watchers(struct task *task, const struct event *event);
