#include "backends.h"
#include "base/clock.h"
#include "base/machine.h"
#include "shared/redis_entries.h"
#include "shared/redis_ledger.h"
#include "shared/s3_blobs.h"

static bool is_trusted(void *tokens, const char *kind, struct span value)
{
    ARENA(arena);
    struct result result;
    if (!text_is(kind, "results"))
        return true;
    result_decode(&(struct wire){ value, false }, &arena, &result);
    return !tokens_count_distrusted(tokens, result.worker);
}

static bool open_queue(struct backends *backends, struct server *server, struct arena *arena,
                       struct err *err)
{
    BUF(ignored);
    struct queue *queue = &backends->queue;
    bool has_both = backends->s3 && backends->queue_url;
    queue->farm_exists = has_both && s3_get(backends->s3, FARM_OBJECT, &ignored, err);
    return queue_remember(server->data_dir, backends->queue_url, err) &&
           queue_open(queue, arena, server->data_dir, server->tokens, err) &&
           (!has_both || s3_put(backends->s3, FARM_OBJECT, span_of("rnvcc\n"), err));
}

bool backends_open(struct backends *backends, struct server *server, struct arena *arena,
                   struct err *err)
{
    const char *data = server->data_dir;
    struct queue *queue = &backends->queue;
    server->scheduler = scheduler_new(clock_ms(), (int64_t)backends->worker_wait_s * 1000);
    if (!(server->tokens = tokens_open(data, err)) ||
        (backends->store_url && !(backends->s3 = s3_open(backends->store_url, err))) ||
        !open_queue(backends, server, arena, err) ||
        !authority_open(&server->authority, arena, data, err) ||
        !(server->stores =
              store_root_open(arena, path_join(arena, data, "cache"), backends->cache_size, err)))
        return false;
    store_root_configure(
        server->stores, queue->redis ? redis_entries(queue->redis) : (struct entry_keeper){ 0 },
        backends->s3 ? s3_blobs(arena, backends->s3, server->scheduler) : (struct blob_keeper){ 0 },
        (struct entry_censor){ server->tokens, is_trusted });
    if (!queue->redis)
        return true;
    tokens_share(server->tokens, redis_tokens_refresh, queue->tokens);
    const char *store =
        backends->s3 ? s3_name(backends->s3)
                     : arena_printf(arena, "%s:%s", machine_name(arena), path_real(arena, data));
    return (backends->ledger = redis_ledger_start(queue->redis, server->scheduler, store, err));
}

void backends_tend(struct server *server)
{
    struct err ignored;
    tokens_refresh(server->tokens, true, &ignored);
    store_root_make_room(server->stores);
}

void backends_close(struct backends *backends, struct server *server)
{
    if (backends->ledger)
        redis_ledger_stop(backends->ledger);
    if (backends->s3)
        s3_free(backends->s3);
    queue_release(&backends->queue);
    tokens_release(&server->tokens);
    scheduler_free(server->scheduler);
}
