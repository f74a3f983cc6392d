#include "net/pack.h"
#include "base/map.h"
#include "net/protocol.h"

enum piece { PIECE_END, PIECE_BYTES, PIECE_REFERENCE, PIECE_KINDS };

void pack_begin_blob(struct buf *out, const struct digest *id)
{
    put_digest(out, id);
}

void pack_bytes(struct buf *out, struct span bytes)
{
    put_number(out, PIECE_BYTES);
    put_bytes(out, bytes);
}

void pack_reference(struct buf *out, const struct chunk_id *id)
{
    put_number(out, PIECE_REFERENCE);
    buf_add(out, id, sizeof *id);
}

void pack_end_blob(struct buf *out)
{
    put_number(out, PIECE_END);
}

static bool too_large(struct err *err)
{
    return err_set(err, ERR_LIMIT, "the files are past the limit of %d MiB in one message",
                   MOST_MESSAGE_BYTES >> 20);
}

/* A store learns that a blob is lost by looking at it, and all are then sent again in one round. */
static void look_at_the_rest(const struct store *store, const struct digest *id,
                             const struct digest *end, const struct err *first)
{
    for (struct err err = *first; id < end && err.code == ERR_MISSING; id++) {
        VIEW(blob);
        if (digest_is_set(id))
            store_view(store, id, &blob, &err);
    }
}

bool pack_from_store(struct buf *out, const struct store *store, const struct digests *ids,
                     struct err *err)
{
    ARENA(arena);
    struct map packed = { 0 };
    EACH (id, ids) {
        VIEW(blob);
        if (!digest_is_set(id) || !map_mark(&arena, &packed, digest_span(id)))
            continue;
        if (!store_view(store, id, &blob, err)) {
            look_at_the_rest(store, id + 1, ids->at + ids->n, err);
            return false;
        }
        if (out->n + blob.bytes.n > MOST_MESSAGE_BYTES)
            return too_large(err);
        pack_begin_blob(out, id);
        pack_bytes(out, blob.bytes);
        pack_end_blob(out);
    }
    return true;
}

struct unpacking {
    const struct store *store;
    struct chunk_index *index;
    struct buf blob;
    /* References come in long runs from one blob. */
    struct digest source_id;
    struct view source;
};

static void unpacking_release(struct unpacking *unpacking)
{
    buf_release(&unpacking->blob);
    view_release(&unpacking->source);
}

static bool resolve(struct unpacking *unpacking, struct chunk chunk, struct span *bytes,
                    struct err *err)
{
    struct digest id;
    if (!unpacking->index ||
        !chunk_index_find(unpacking->index, unpacking->store->owner, &chunk, &id))
        return err_set(err, ERR_MISSING, "the upload refers to a chunk that is not here");
    if (!digest_equal(&id, &unpacking->source_id)) {
        view_release(&unpacking->source);
        if (!store_view(unpacking->store, &id, &unpacking->source, err))
            return false;
        unpacking->source_id = id;
    }
    *bytes = (struct span){ unpacking->source.bytes.at + chunk.offset, chunk.size };
    return true;
}

static void learn_chunks(struct unpacking *unpacking, const struct digest *id, struct span bytes)
{
    ARENA(arena);
    struct chunking chunking = { 0 };
    chunking_cut(bytes, &arena, &chunking);
    chunk_index_add(unpacking->index, unpacking->store->owner, id, &chunking.chunks);
    chunk_index_add(unpacking->index, unpacking->store->owner, id, &chunking.groups);
}

static bool unpack_blob(struct unpacking *unpacking, struct wire *in, struct err *err)
{
    struct digest id = get_digest(in);
    bool wanted = !store_has(unpacking->store, &id);
    unpacking->blob.n = 0;
    for (enum piece piece; (piece = get_below(in, PIECE_KINDS)) != PIECE_END;) {
        struct chunk chunk = { 0 };
        struct span bytes = { 0 };
        if (piece == PIECE_BYTES)
            bytes = get_bytes(in);
        else
            get_raw(in, &chunk.id, sizeof chunk.id);
        if (!wanted || in->bad)
            continue;
        if (piece == PIECE_REFERENCE && !resolve(unpacking, chunk, &bytes, err))
            return false;
        if (unpacking->blob.n + bytes.n > MOST_MESSAGE_BYTES)
            return too_large(err);
        buf_add_span(&unpacking->blob, bytes);
    }
    if (in->bad ||
        (wanted && !store_put_as(unpacking->store, &id, buf_span(&unpacking->blob), err)))
        return in->bad;
    /* Even a blob that was here may be new to the index, and later blobs may refer to it. */
    VIEW(stored);
    if (unpacking->index && store_view(unpacking->store, &id, &stored, err))
        learn_chunks(unpacking, &id, stored.bytes);
    return true;
}

bool pack_unpack(struct wire *in, const struct store *store, struct chunk_index *index,
                 struct err *err)
{
    SCOPED(unpacking_release) struct unpacking unpacking = { .store = store, .index = index };
    while (in->rest.n)
        if (!unpack_blob(&unpacking, in, err))
            return false;
    return wire_end(in, "a pack of files", err);
}
