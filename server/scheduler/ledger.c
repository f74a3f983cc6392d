#include "scheduler/ledger.h"
#include "base/clock.h"
#include "scheduler/state.h"

static void change_encode(const struct change *change, struct buf *out)
{
    put_number(out, change->kind);
    put_digest(out, &change->key);
    buf_add(out, &change->before, sizeof change->before);
    buf_add(out, &change->after, sizeof change->after);
    put_number(out, change->body.n > 0);
    put_bytes(out, change->body);
    put_bytes(out, change->state);
    put_bytes(out, change->note);
}

static bool change_decode(struct span bytes, struct change *change)
{
    struct wire in = { bytes, false };
    change->kind = get_below(&in, RECORD_KINDS);
    change->key = get_digest(&in);
    get_raw(&in, &change->before, sizeof change->before);
    get_raw(&in, &change->after, sizeof change->after);
    get_number(&in);
    change->body = get_bytes(&in);
    change->state = get_bytes(&in);
    change->note = get_bytes(&in);
    return !in.bad;
}

static void propose(struct scheduler *scheduler, const struct change *change)
{
    BUF(bytes);
    if (scheduler->outage.code)
        return;
    change_encode(change, &bytes);
    put_frame(&scheduler->proposals, buf_span(&bytes));
}

void record_propose(struct scheduler *scheduler, struct record *record, struct change change)
{
    change.key = record->key;
    change.before = record->version;
    /* Never used twice, so a ledger that a failover has set back cannot mistake a version. */
    change.after = ++scheduler->numbers;
    record->is_pending = true;
    propose(scheduler, &change);
}

void record_propose_removal(struct scheduler *scheduler, struct record *record,
                            enum record_kind kind, struct span note)
{
    record->is_pending = true;
    propose(scheduler, &(struct change){ kind, record->key, record->version, .note = note });
}

void news_propose(struct scheduler *scheduler, unsigned topic, const struct digest *key,
                  struct span news)
{
    struct change change = { .kind = RECORD_NONE, .after = topic, .note = news };
    if (key)
        change.key = *key;
    propose(scheduler, &change);
}

static void pass_barrier(struct scheduler *scheduler, struct span news)
{
    struct barrier *barrier;
    uint64_t number = get_number(&(struct wire){ news, false });
    TAILQ_FOREACH (barrier, &scheduler->barriers, link)
        if (barrier->number == number) {
            barrier->is_passed = true;
            pthread_cond_signal(&barrier->passed);
            return;
        }
}

static void hear_output(struct scheduler *scheduler, const struct change *change)
{
    ARENA(arena);
    struct event event = { 0 };
    struct task *task = task_find(scheduler, &change->key);
    event_decode(&(struct wire){ change->note, false }, &arena, &event);
    if (task)
        task_tell_watchers(task, &event);
}

static void news_apply(struct scheduler *scheduler, const struct change *change)
{
    uint64_t topic = change->after;
    if (topic == TOPIC_BARRIER)
        pass_barrier(scheduler, change->note);
    else if (topic == TOPIC_OUTPUT)
        hear_output(scheduler, change);
    else if (topic < TOPICS && scheduler->listeners[topic].hear)
        scheduler->listeners[topic].hear(scheduler->listeners[topic].context, change->note);
}

static void apply(struct scheduler *scheduler, const struct change *change)
{
    static void (*const appliers[RECORD_KINDS])(struct scheduler *, const struct change *) = {
        news_apply, peer_apply, worker_apply, task_apply
    };
    scheduler->heard_ms = scheduler->now_ms;
    appliers[change->kind](scheduler, change);
}

static bool apply_if_it_follows(struct scheduler *scheduler, struct span bytes)
{
    struct change change;
    if (!change_decode(bytes, &change))
        return false;
    const struct record *record = index_find(&scheduler->indexes[change.kind], &change.key);
    if (change.before != (record ? record->version : 0))
        return false;
    apply(scheduler, &change);
    return true;
}

static void act(struct scheduler *scheduler)
{
    for (;;) {
        BUF(accepted);
        if (scheduler->should_dispatch && !scheduler->outage.code)
            policy_dispatch(scheduler);
        if (!scheduler->proposals.n)
            return;
        if (scheduler->is_shared) {
            pthread_cond_signal(&scheduler->has_proposals);
            return;
        }
        accepted = scheduler->proposals;
        scheduler->proposals = (struct buf){ 0 };
        for (struct span rest = buf_span(&accepted), change; take_frame(&rest, &change);)
            apply_if_it_follows(scheduler, change);
    }
}

struct scheduler *scheduler_enter(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    return scheduler;
}

void scheduler_leave(struct scheduler **scheduler)
{
    act(*scheduler);
    pthread_mutex_unlock(&(*scheduler)->lock);
}

static bool no_answer(const struct scheduler *scheduler, struct err *err)
{
    return err_set(err, ERR_UNREACHABLE, "the server cannot reach its queue: %s",
                   scheduler->outage.code ? scheduler->outage.text : "no answer");
}

bool ledger_catch_up(struct scheduler *scheduler, struct err *err)
{
    BUF(number);
    if (!scheduler->is_shared) {
        act(scheduler);
        return true;
    }
    struct barrier barrier = { .number = ++scheduler->numbers, .passed = PTHREAD_COND_INITIALIZER };
    put_number(&number, barrier.number);
    news_propose(scheduler, TOPIC_BARRIER, NULL, buf_span(&number));
    act(scheduler);
    TAILQ_INSERT_TAIL(&scheduler->barriers, &barrier, link);
    for (int64_t deadline = clock_ms() + LEDGER_MS;
         !barrier.is_passed && !scheduler->outage.code &&
         cond_wait_until(&barrier.passed, &scheduler->lock, deadline);)
        continue;
    TAILQ_REMOVE(&scheduler->barriers, &barrier, link);
    pthread_cond_destroy(&barrier.passed);
    return barrier.is_passed || no_answer(scheduler, err);
}

bool ledger_is_lost(const struct scheduler *scheduler, struct err *err)
{
    return scheduler->is_shared && scheduler->now_ms - scheduler->heard_ms > SILENCE_MS &&
           scheduler->outage.code && !no_answer(scheduler, err);
}

void ledger_lose(struct scheduler *scheduler, const struct err *why)
{
    struct barrier *barrier;
    LOCKED(&scheduler->lock);
    scheduler->outage = *why;
    buf_release(&scheduler->proposals);
    pthread_cond_signal(&scheduler->has_proposals);
    TAILQ_FOREACH (barrier, &scheduler->barriers, link)
        pthread_cond_signal(&barrier->passed);
}

uint64_t ledger_sum_of_other_stores(struct scheduler *scheduler)
{
    const struct peer *peer;
    uint64_t sum = 0;
    LOCKED(&scheduler->lock);
    LIST_FOREACH (peer, &scheduler->peers, link)
        if (!digest_equal(&peer->store, &scheduler->store))
            sum += peer->record.version;
    return sum;
}

bool ledger_has_room(struct scheduler *scheduler, struct err *err)
{
    const struct peer *peer;
    size_t count = 0;
    LOCKED(&scheduler->lock);
    LIST_FOREACH (peer, &scheduler->peers, link)
        count++;
    return count <= MOST_SERVERS ||
           err_set(err, ERR_LIMIT, "the farm is at its limit of %d servers", MOST_SERVERS);
}

void ledger_share(struct scheduler *scheduler, const struct digest *store)
{
    LOCKED(&scheduler->lock);
    scheduler->store = *store;
    scheduler->is_shared = true;
    err_set(&scheduler->outage, ERR_UNREACHABLE, "not connected yet");
}

/* What the ledger does not have stays for a while, so that running stages outlive its restart. */
static void forget_versions(struct scheduler *scheduler)
{
    struct err lost;
    struct worker *worker;
    err_set(&lost, ERR_FAULT, "the GPU job was given up when the server lost its queue");
    while (!LIST_EMPTY(&scheduler->peers))
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not see that LIST_REMOVE unlinks.
        peer_free(scheduler, LIST_FIRST(&scheduler->peers));
    LIST_FOREACH (worker, &scheduler->workers, link) {
        worker->record = (struct record){ worker->record.key };
        worker->seen_ms = scheduler->now_ms;
    }
    for (struct task *task = LIST_FIRST(&scheduler->tasks); task; task = LIST_NEXT(task, of_all)) {
        /* Some of its output may have been missed, and it must not run twice. */
        if (*task->work.needs.gpu)
            task_tell_watchers(task, &(struct event){ EVENT_FAULT, .fault = lost });
        /* Pending, so that nothing is proposed before all records are in. */
        task->record = (struct record){ task->record.key, .is_pending = true };
    }
}

void ledger_load(struct scheduler *scheduler, const struct kept_records *records)
{
    struct task *task;
    SCHEDULING(scheduler);
    forget_versions(scheduler);
    for (enum record_kind kind = RECORD_SERVER; kind < RECORD_KINDS; kind++)
        EACH (record, records) {
            struct change change, first = { 0 };
            if (!record->last.n || *record->last.at != (char)kind ||
                !change_decode(record->last, &change))
                continue;
            change_decode(record->with_body, &first);
            change.body = first.body;
            change.note = (struct span){ 0 };
            apply(scheduler, &change);
        }
    scheduler->outage.code = ERR_NONE;
    scheduler->heard_ms = scheduler->now_ms;
    scheduler_extend_grace(scheduler, GRACE_MS);
    scheduler->should_dispatch = true;
    peer_renew(scheduler);
    LIST_FOREACH (task, &scheduler->tasks, of_all) {
        task->record.is_pending = false;
        /* It may have run before a failover, in which case its server is about to withdraw it. */
        if (*task->work.needs.gpu)
            task->not_before_ms = scheduler->grace_until_ms;
    }
    news_apply(scheduler, &(struct change){ .after = TOPIC_BLOB_LOST });
    tasks_settle(scheduler);
}

bool ledger_apply(struct scheduler *scheduler, struct span change)
{
    SCHEDULING(scheduler);
    return apply_if_it_follows(scheduler, change);
}

bool ledger_take_proposals(struct scheduler *scheduler, struct buf *frames)
{
    LOCKED(&scheduler->lock);
    while (!scheduler->proposals.n && !scheduler->outage.code)
        pthread_cond_wait(&scheduler->has_proposals, &scheduler->lock);
    *frames = scheduler->proposals;
    scheduler->proposals = (struct buf){ 0 };
    return !scheduler->outage.code;
}

void ledger_leave(struct scheduler *scheduler)
{
    struct err ignored;
    SCHEDULING(scheduler);
    if (ledger_catch_up(scheduler, &ignored)) {
        peer_withdraw(scheduler);
        ledger_catch_up(scheduler, &ignored);
    }
}
