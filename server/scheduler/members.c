#include "net/log.h"
#include "scheduler/state.h"
#include <stdlib.h>
#include <sys/eventfd.h>

static struct digest peer_key(uint64_t id)
{
    struct digest key = { 0 };
    memcpy(key.bytes, &id, sizeof id);
    return key;
}

static struct peer *peer_get(struct scheduler *scheduler, const struct digest *key)
{
    struct peer *peer = index_find(&scheduler->indexes[RECORD_SERVER], key);
    if (!peer) {
        peer = index_add(&scheduler->indexes[RECORD_SERVER], key, sizeof *peer);
        LIST_INSERT_HEAD(&scheduler->peers, peer, link);
    }
    return peer;
}

void peer_free(struct scheduler *scheduler, struct peer *peer)
{
    LIST_REMOVE(peer, link);
    index_remove(&scheduler->indexes[RECORD_SERVER], peer);
}

bool peer_is_alive(const struct scheduler *scheduler, uint64_t id)
{
    struct digest key = peer_key(id);
    return index_find(&scheduler->indexes[RECORD_SERVER], &key);
}

void peer_renew(struct scheduler *scheduler)
{
    BUF(state);
    struct digest key = peer_key(scheduler->id);
    struct peer *self = peer_get(scheduler, &key);
    if (self->record.is_pending || scheduler->has_left)
        return;
    scheduler->renewed_ms = self->seen_ms = scheduler->now_ms;
    put_number(&state, scheduler->jobs);
    record_propose(scheduler, &self->record,
                   (struct change){ RECORD_SERVER, .body = digest_span(&scheduler->store),
                                    .state = buf_span(&state) });
}

void peer_withdraw(struct scheduler *scheduler)
{
    struct digest key = peer_key(scheduler->id);
    scheduler->has_left = true;
    record_propose_removal(scheduler, &peer_get(scheduler, &key)->record, RECORD_SERVER,
                           (struct span){ 0 });
}

void peer_apply(struct scheduler *scheduler, const struct change *change)
{
    struct digest own = peer_key(scheduler->id);
    struct peer *peer = peer_get(scheduler, &change->key);
    peer->record = (struct record){ change->key, change->after };
    peer->jobs = get_number(&(struct wire){ change->state, false });
    peer->store = get_digest(&(struct wire){ change->body, false });
    peer->seen_ms = scheduler->now_ms;
    if (change->after)
        return;
    peer_free(scheduler, peer);
    /* The others have taken us for dead. */
    if (digest_equal(&change->key, &own))
        peer_renew(scheduler);
    tasks_settle(scheduler);
}

struct worker *worker_find(struct scheduler *scheduler, const struct digest *key)
{
    return index_find(&scheduler->indexes[RECORD_WORKER], key);
}

struct worker *worker_get(struct scheduler *scheduler, const struct digest *key)
{
    struct worker *worker = worker_find(scheduler, key);
    if (worker)
        return worker;
    worker = index_add(&scheduler->indexes[RECORD_WORKER], key, sizeof *worker);
    worker->team = worker->offer.name = worker->offer.processor = "";
    worker->seen_ms = scheduler->now_ms;
    TAILQ_INIT(&worker->tasks);
    LIST_INSERT_HEAD(&scheduler->workers, worker, link);
    return worker;
}

void worker_wake(const struct worker *worker)
{
    if (worker->poll)
        eventfd_write(worker->poll->wake, 1);
}

void worker_propose(struct scheduler *scheduler, struct worker *worker, struct span body,
                    bool is_retiring)
{
    BUF(state);
    put_number(&state, is_retiring);
    if (worker->record.version && span_equal(body, worker->body))
        body = (struct span){ 0 };
    record_propose(scheduler, &worker->record,
                   (struct change){ RECORD_WORKER, .body = body, .state = buf_span(&state) });
}

static void read_body(struct worker *worker, struct span body)
{
    bool is_new = !worker->body.n;
    arena_release(&worker->arena);
    struct wire in = { worker->body = span_copy(&worker->arena, body), false };
    struct digests *tools = &worker->offer.tools;
    worker->team = get_text(&in);
    offer_decode(&in, &worker->arena, &worker->offer);
    if (tools->n)
        qsort(tools->at, tools->n, sizeof *tools->at, by_digest);
    if (is_new)
        LOG("worker-joined", "worker", worker->offer.name);
}

void worker_free(struct scheduler *scheduler, struct worker *worker)
{
    worker_wake(worker);
    LIST_REMOVE(worker, link);
    arena_release(&worker->arena);
    index_remove(&scheduler->indexes[RECORD_WORKER], worker);
}

static void worker_remove(struct scheduler *scheduler, struct worker *worker, bool has_left)
{
    bool had_tasks = !TAILQ_EMPTY(&worker->tasks);
    LOG(has_left ? "worker-left" : "worker-lost", "worker", worker->offer.name);
    while (!TAILQ_EMPTY(&worker->tasks))
        task_take_out(scheduler, TAILQ_FIRST(&worker->tasks));
    worker_free(scheduler, worker);
    if (!has_left || had_tasks)
        scheduler_extend_grace(scheduler, has_left ? GRACE_MS : GRACE_AFTER_SILENCE_MS);
    if (had_tasks)
        tasks_settle(scheduler);
}

void worker_apply(struct scheduler *scheduler, const struct change *change)
{
    struct worker *worker = worker_get(scheduler, &change->key);
    if (!change->after) {
        worker_remove(scheduler, worker, change->note.n);
        return;
    }
    worker->record = (struct record){ change->key, change->after };
    worker->is_retiring = get_number(&(struct wire){ change->state, false });
    worker->seen_ms = scheduler->now_ms;
    if (change->body.n)
        read_body(worker, change->body);
    worker->is_retiring |= worker->offer.is_retiring;
}

/* Silence is measured up to the last change heard, so that our own outage loses nobody. A renewal
 * that we have yet to hear of makes the ledger refuse the removal. */
static bool has_expired(const struct scheduler *scheduler, const struct record *record,
                        int64_t seen_ms)
{
    return !record->is_pending &&
           (scheduler->is_shared ? scheduler->heard_ms : scheduler->now_ms) - seen_ms > SILENCE_MS;
}

void members_expire(struct scheduler *scheduler)
{
    struct peer *peer;
    LIST_FOREACH (peer, &scheduler->peers, link)
        if (has_expired(scheduler, &peer->record, peer->seen_ms))
            record_propose_removal(scheduler, &peer->record, RECORD_SERVER, (struct span){ 0 });
    for (struct worker *worker = LIST_FIRST(&scheduler->workers), *next; worker; worker = next) {
        next = LIST_NEXT(worker, link);
        if (!has_expired(scheduler, &worker->record, worker->seen_ms))
            continue;
        if (worker->record.version)
            record_propose_removal(scheduler, &worker->record, RECORD_WORKER, (struct span){ 0 });
        else
            worker_remove(scheduler, worker, false);
    }
}
