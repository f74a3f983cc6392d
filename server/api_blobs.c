/* A client's uploads and downloads, and the records of whole calls. */
#include "api.h"
#include "net/pack.h"

enum { MOST_RECORDS_SENT = 8 };

bool api_find_blobs(struct request *request, struct err *err)
{
    const struct server *server = request->context;
    struct store store = api_team_store(request, request->token.team);
    struct digests ids = get_digests(&request->in, &request->arena);
    struct digest blob, checked = { 0 };
    EACH (id, &ids)
        put_number(&request->message, store_has(&store, id));
    while (request->in.rest.n) {
        struct chunk chunk;
        get_raw(&request->in, &chunk.id, sizeof chunk.id);
        bool found = chunk_index_find(server->chunks, store.owner, &chunk, &blob) &&
                     (digest_equal(&blob, &checked) || store_has(&store, &blob));
        checked = found ? blob : checked;
        put_number(&request->message, found);
    }
    return wire_end(&request->in, "the list of chunks", err);
}

bool api_put_blobs(struct request *request, struct err *err)
{
    const struct server *server = request->context;
    struct store store = api_team_store(request, request->token.team);
    return pack_unpack(&request->in, &store, server->chunks, err);
}

bool api_get_blobs(struct request *request, struct err *err)
{
    struct store store = api_team_store(request, request->token.team);
    struct digests ids = get_digests(&request->in, &request->arena);
    return wire_end(&request->in, "the list of blobs", err) &&
           pack_from_store(&request->message, &store, &ids, err);
}

/* The server cannot check a record, so one that is not published is filed under its token. */
static struct digest list_key(const struct request *request, const struct digest *key,
                              bool published)
{
    BUF(bytes);
    const struct server *server = request->context;
    put_digest(&bytes, key);
    /* A record does not say which workers made its outputs, so distrust of any drops them all. */
    uint64_t distrusted = tokens_count_distrusted(server->tokens, NULL);
    if (distrusted)
        put_number(&bytes, distrusted);
    if (!published)
        put_digest(&bytes, &request->token.id);
    return digest_of(buf_span(&bytes));
}

bool api_find_records(struct request *request, struct err *err)
{
    struct store store = api_team_store(request, request->token.team);
    struct digest key = get_digest(&request->in);
    struct digests known = get_digests(&request->in, &request->arena), found = { 0 };
    if (!wire_end(&request->in, "the look-up", err))
        return false;
    for (int published = 1; published >= 0; published--) {
        struct digest list = list_key(request, &key, published);
        struct digests ids = store_get_list(&store, "calls", &list, &request->arena);
        EACH (id, &ids)
            if (found.n < MOST_RECORDS_SENT && !digests_has(&known, id) && store_has(&store, id))
                *LIST_ADD(&request->arena, &found) = *id;
    }
    put_number(&request->message, request->token.may_publish);
    put_digests(&request->message, &found);
    return pack_from_store(&request->message, &store, &found, err);
}

bool api_add_record(struct request *request, struct err *err)
{
    struct store store = api_team_store(request, request->token.team);
    struct digest key = get_digest(&request->in), record = get_digest(&request->in);
    if (!wire_end(&request->in, "the record's name", err))
        return false;
    struct digest list = list_key(request, &key, request->token.may_publish);
    store_push_list(&store, "calls", &list, &record);
    return true;
}
