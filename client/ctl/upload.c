#include "ctl/upload.h"
#include "base/thread.h"
#include "net/pack.h"

enum {
    /* Less than this is quicker to send than to ask about. */
    WORTH_ASKING = 96 << 10,
    BATCH_BYTES = 64 << 20,
    MOST_CUT_AT_ONCE = 8,
};

/* How far each attempt trusts what it knows. */
enum attempt { BELIEVE, ASK, SEND_WHOLE };

struct blob {
    struct arena arena;
    struct digest id;
    struct view view;
    struct chunking chunking;
    bool farm_has;
};

struct transfer {
    struct arena arena;
    const struct uploader *uploader;
    struct LIST_OF(struct blob) blobs;
    enum attempt attempt;
    struct map present; /* chunks and groups that the farm has, or will have by then */
};

static struct span id_span(const struct chunk *chunk)
{
    return (struct span){ (const char *)&chunk->id, sizeof chunk->id };
}

static bool farm_has(const struct transfer *transfer, const struct chunk *chunk)
{
    struct chunk copy = *chunk;
    struct digest ignored;
    return transfer->attempt != SEND_WHOLE &&
           (map_get(&transfer->present, id_span(chunk)) ||
            (transfer->attempt == BELIEVE &&
             chunk_index_find(transfer->uploader->sent, "", &copy, &ignored)));
}

static void mark_present(struct transfer *transfer, const struct chunk *chunk)
{
    map_put(&transfer->arena, &transfer->present, id_span(chunk), chunk);
}

/* The fewest pieces that make up the blob: whole groups where the farm has them, else chunks. */
static struct chunks pieces_of(struct transfer *transfer, const struct blob *blob)
{
    struct chunks pieces = { 0 };
    const struct chunk *chunk = blob->chunking.chunks.at;
    EACH (group, &blob->chunking.groups) {
        bool whole = farm_has(transfer, group);
        if (whole)
            *LIST_ADD(&transfer->arena, &pieces) = *group;
        for (; chunk->size && chunk->offset < group->offset + group->size; chunk++)
            if (!whole)
                *LIST_ADD(&transfer->arena, &pieces) = *chunk;
    }
    return pieces;
}

/* Lists what is not known to be there, and gives its size. */
static size_t list_doubts(struct transfer *transfer, bool groups, struct chunks *doubts)
{
    struct map listed = { 0 };
    size_t size = 0;
    EACH (blob, &transfer->blobs) {
        struct chunks pieces = groups ? blob->chunking.groups : pieces_of(transfer, blob);
        EACH (piece, &pieces)
            if (!blob->farm_has && !farm_has(transfer, piece) &&
                map_mark(&transfer->arena, &listed, id_span(piece))) {
                *LIST_ADD(&transfer->arena, doubts) = *piece;
                size += piece->size;
            }
    }
    return size;
}

static bool post(const struct transfer *transfer, const char *path, const struct buf *request,
                 struct buf *reply, struct err *err)
{
    const struct uploader *uploader = transfer->uploader;
    struct exchange exchange = {
        path,           buf_span(request),    uploader->cancel_socket, uploader->traffic,
        .reply = reply, .compress_hard = true
    };
    return farm_exchange(uploader->farm, &exchange, err);
}

static bool ask(struct transfer *transfer, bool groups, struct err *err)
{
    BUF(request);
    BUF(reply);
    struct chunks doubts = { 0 };
    if (list_doubts(transfer, false, &doubts) < WORTH_ASKING)
        return true;
    if (groups) {
        doubts.n = 0;
        list_doubts(transfer, true, &doubts);
    }
    put_number(&request, transfer->blobs.n);
    EACH (blob, &transfer->blobs)
        put_digest(&request, &blob->id);
    EACH (doubt, &doubts)
        buf_add_span(&request, id_span(doubt));
    if (!post(transfer, "/v1/blobs/find", &request, &reply, err))
        return false;
    struct wire in = { buf_span(&reply), false };
    EACH (blob, &transfer->blobs)
        blob->farm_has = get_number(&in);
    EACH (doubt, &doubts)
        if (get_number(&in))
            mark_present(transfer, doubt);
    return wire_end(&in, "the farm's list of chunks", err);
}

static void pack_blob(struct transfer *transfer, const struct blob *blob, struct buf *out)
{
    struct chunks pieces = pieces_of(transfer, blob);
    pack_begin_blob(out, &blob->id);
    EACH (piece, &pieces) {
        if (farm_has(transfer, piece))
            pack_reference(out, &piece->id);
        else
            pack_bytes(out, (struct span){ blob->view.bytes.at + piece->offset, piece->size });
    }
    pack_end_blob(out);
    /* The server learns a blob's chunks before it reads the next blob. */
    EACH (chunk, &blob->chunking.chunks)
        mark_present(transfer, chunk);
    EACH (group, &blob->chunking.groups)
        mark_present(transfer, group);
}

static bool send_blobs(struct transfer *transfer, struct err *err)
{
    BUF(request);
    transfer->present = (struct map){ 0 };
    if (transfer->attempt != SEND_WHOLE &&
        (!ask(transfer, true, err) || !ask(transfer, false, err)))
        return false;
    for (size_t i = 0; i < transfer->blobs.n; i++) {
        if (!transfer->blobs.at[i].farm_has)
            pack_blob(transfer, &transfer->blobs.at[i], &request);
        if (!request.n || (request.n < BATCH_BYTES && i + 1 < transfer->blobs.n))
            continue;
        if (!post(transfer, "/v1/blobs/put", &request, NULL, err))
            return false;
        request.n = 0;
    }
    return true;
}

static void *cut_blob(void *context)
{
    struct blob *blob = context;
    chunking_cut(blob->view.bytes, &blob->arena, &blob->chunking);
    return NULL;
}

static bool open_blobs(struct transfer *transfer, const struct digests *ids, struct err *err)
{
    const struct uploader *uploader = transfer->uploader;
    struct map opened = { 0 };
    EACH (id, ids) {
        const char *path = map_get(uploader->files, digest_span(id));
        if (!map_mark(&transfer->arena, &opened, digest_span(id)))
            continue;
        struct blob *blob = LIST_ADD(&transfer->arena, &transfer->blobs);
        blob->id = *id;
        if (!(path ? view_open(&blob->view, path, err)
                   : store_view(&uploader->cache, id, &blob->view, err)))
            return false;
        if (blob->view.bytes.n > MOST_MESSAGE_BYTES)
            return err_set(err, ERR_LIMIT, "a file is past the limit of %d MiB",
                           MOST_MESSAGE_BYTES >> 20);
    }
    for (size_t i = 0, n = transfer->blobs.n; i < n; i += MOST_CUT_AT_ONCE)
        thread_each(cut_blob, &transfer->blobs.at[i],
                    n - i < MOST_CUT_AT_ONCE ? n - i : MOST_CUT_AT_ONCE, sizeof(struct blob));
    return true;
}

static void transfer_release(struct transfer *transfer)
{
    EACH (blob, &transfer->blobs) {
        view_release(&blob->view);
        arena_release(&blob->arena);
    }
    arena_release(&transfer->arena);
}

bool upload(const struct uploader *uploader, const struct digests *ids, struct err *err)
{
    SCOPED(transfer_release) struct transfer transfer = { .uploader = uploader };
    if (!open_blobs(&transfer, ids, err))
        return false;
    for (; !send_blobs(&transfer, err); transfer.attempt++)
        if (err->code != ERR_MISSING || transfer.attempt == SEND_WHOLE)
            return false;
    EACH (blob, &transfer.blobs) {
        chunk_index_add(uploader->sent, "", &blob->id, &blob->chunking.chunks);
        chunk_index_add(uploader->sent, "", &blob->id, &blob->chunking.groups);
    }
    return true;
}
