#include "shared/s3_blobs.h"
#include "base/clock.h"
#include "net/log.h"

#define MARKS "in-s3"
enum { REWRITE_S = 7 * 86400, REMEMBER_MS = 60000, MEMO_CELLS = 1 << 16 };

struct s3_blobs {
    struct s3 *s3;
    struct scheduler *scheduler;
    /* Marks that were seen this minute. Each job asks about all of its tools' files. */
    _Atomic uint64_t *memo;
};

static uint64_t memo_name(const struct store *store, const struct digest *id)
{
    BUF(bytes);
    put_text(&bytes, store->owner);
    put_digest(&bytes, id);
    struct digest digest = digest_of(buf_span(&bytes));
    return digest_number(&digest);
}

static uint64_t memo_value(uint64_t name)
{
    return name + (uint64_t)clock_ms() / REMEMBER_MS;
}

static void forget(void *context, struct span news)
{
    struct s3_blobs *blobs = context;
    if (news.n)
        blobs->memo[get_number(&(struct wire){ news, false }) % MEMO_CELLS] = 0;
    for (size_t i = 0; !news.n && i < MEMO_CELLS; i++)
        blobs->memo[i] = 0;
}

static enum blob_state state_of(void *context, const struct store *store, const struct digest *id)
{
    ARENA(arena);
    struct s3_blobs *blobs = context;
    struct wire mark = { 0 };
    uint64_t name = memo_name(store, id);
    if (blobs->memo[name % MEMO_CELLS] == memo_value(name))
        return BLOB_KEPT;
    store_get(store, MARKS, id, &arena, &mark.rest);
    int64_t written_s = (int64_t)get_number(&mark);
    if (clock_wall_ms() / 1000 - written_s > REWRITE_S)
        return written_s ? BLOB_AGEING : BLOB_UNKNOWN;
    blobs->memo[name % MEMO_CELLS] = memo_value(name);
    return BLOB_KEPT;
}

static bool set_mark(const struct store *store, const struct digest *id, int64_t written_s)
{
    BUF(mark);
    put_number(&mark, (uint64_t)written_s);
    return store_set(store, MARKS, id, buf_span(&mark));
}

static const char *key_of(struct arena *arena, const struct store *store, const struct digest *id)
{
    return arena_printf(arena, "v1/%s/%s", store->owner, digest_hex(id).text);
}

static bool put(void *context, const struct store *store, const struct digest *id,
                struct span bytes, struct err *err)
{
    ARENA(arena);
    BUF(compressed);
    struct s3_blobs *blobs = context;
    message_compress(bytes, false, &compressed);
    return s3_put(blobs->s3, key_of(&arena, store, id), buf_span(&compressed), err) &&
           (set_mark(store, id, clock_wall_ms() / 1000) ||
            err_set(err, ERR_UNREACHABLE, "the server cannot write to its index of blobs"));
}

static bool is_whole(struct span compressed, const struct digest *id, struct buf *out)
{
    struct err ignored;
    if (!message_expand(compressed, out, &ignored))
        return false;
    struct digest actual = digest_of(buf_span(out));
    return digest_equal(&actual, id);
}

static bool get(void *context, const struct store *store, const struct digest *id, struct buf *out,
                struct err *err)
{
    ARENA(arena);
    BUF(compressed);
    BUF(news);
    struct s3_blobs *blobs = context;
    bool found = s3_get(blobs->s3, key_of(&arena, store, id), &compressed, err);
    if (found ? is_whole(buf_span(&compressed), id, out) : err->code != ERR_MISSING)
        return found;
    if (state_of(blobs, store, id) != BLOB_UNKNOWN) {
        LOG("blob-lost", "team", store->owner, "blob", digest_hex(id).text, "why",
            found ? "damaged" : "gone");
        set_mark(store, id, 0);
        put_number(&news, memo_name(store, id));
        forget(blobs, buf_span(&news));
        scheduler_announce(blobs->scheduler, TOPIC_BLOB_LOST, buf_span(&news));
    }
    return err_set(err, ERR_MISSING, "blob %.12s is not in the store", digest_hex(id).text);
}

struct blob_keeper s3_blobs(struct arena *arena, struct s3 *s3, struct scheduler *scheduler)
{
    struct s3_blobs *blobs = NEW(arena, struct s3_blobs, 1);
    *blobs = (struct s3_blobs){ s3, scheduler, NEW(arena, _Atomic uint64_t, MEMO_CELLS) };
    scheduler_listen(scheduler, TOPIC_BLOB_LOST, forget, blobs);
    return (struct blob_keeper){ blobs, state_of, put, get };
}
