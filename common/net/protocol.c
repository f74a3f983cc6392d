#include "net/protocol.h"
#include <zstd.h>

enum { FAST_LEVEL = 1, HARD_LEVEL = 8, LARGE_MESSAGE = 32 << 20 };

void message_compress(struct span message, bool hard, struct buf *out)
{
    size_t room = ZSTD_compressBound(message.n);
    size_t size = ZSTD_compress(buf_reserve(out, room), room, message.at, message.n,
                                hard && message.n < LARGE_MESSAGE ? HARD_LEVEL : FAST_LEVEL);
    if (ZSTD_isError(size))
        must_have(NULL);
    buf_commit(out, size);
}

bool message_expand(struct span compressed, struct buf *out, struct err *err)
{
    unsigned long long size = ZSTD_getFrameContentSize(compressed.at, compressed.n);
    if (size >= ZSTD_CONTENTSIZE_ERROR)
        return err_set(err, ERR_INVALID, "the message is not a zstd frame that states its size");
    if (size > MOST_MESSAGE_BYTES)
        return err_set(err, ERR_LIMIT, "the message is past the limit of %d MiB once expanded",
                       MOST_MESSAGE_BYTES >> 20);
    size_t got = ZSTD_decompress(buf_reserve(out, size), size, compressed.at, compressed.n);
    if (ZSTD_isError(got))
        return err_set(err, ERR_INVALID, "the message is damaged: %s", ZSTD_getErrorName(got));
    buf_commit(out, got);
    return true;
}

void offer_encode(const struct worker_offer *offer, struct buf *out)
{
    put_text(out, offer->session);
    put_text(out, offer->name);
    put_text(out, offer->processor);
    put_number(out, offer->slots);
    put_number(out, offer->memory);
    put_number(out, offer->own_tools_only);
    put_digests(out, &offer->tools);
    put_texts(out, &offer->toolchains);
    put_texts(out, &offer->gpus);
    put_number(out, offer->is_retiring);
    put_texts(out, &offer->traits);
}

void offer_decode(struct wire *in, struct arena *arena, struct worker_offer *offer)
{
    offer->session = get_text(in);
    offer->name = get_text(in);
    offer->processor = get_text(in);
    offer->slots = get_below(in, MOST_SLOTS + 1);
    offer->memory = get_number(in);
    offer->own_tools_only = get_below(in, 2);
    offer->tools = get_digests(in, arena);
    offer->toolchains = get_texts(in, arena);
    offer->gpus = get_texts(in, arena);
    offer->is_retiring = get_below(in, 2);
    offer->traits = get_texts(in, arena);
}

void task_ids_encode(const struct task_ids *ids, struct buf *out)
{
    put_number(out, ids->n);
    EACH (id, ids)
        put_number(out, *id);
}

struct task_ids task_ids_decode(struct wire *in, struct arena *arena)
{
    struct task_ids ids = { 0 };
    for (size_t n = get_count(in, (size_t)MOST_SLOTS * 4); n; n--)
        *LIST_ADD(arena, &ids) = get_number(in);
    return ids;
}

bool task_ids_has(const struct task_ids *ids, uint64_t id)
{
    EACH (item, ids)
        if (*item == id)
            return true;
    return false;
}
