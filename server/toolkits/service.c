/* The toolkits that clients may pull. A piece is asked for by its file's path and not by its
 * digest, so any server that offers the toolkit can send it without having hashed anything. */
#include "api.h"
#include "base/clock.h"
#include "base/thread.h"
#include "net/log.h"
#include "toolkits/libraries.h"
#include "toolkits/toolkit.h"

struct toolkits {
    struct LIST_OF(struct toolkit) all;
    pthread_mutex_t hashing; /* guards the pieces' digests */
};

static struct toolkit *find(const struct toolkits *toolkits, const char *name,
                            const char *processor)
{
    EACH (toolkit, &toolkits->all)
        if (text_is(toolkit->name, name) && text_is(toolkit->processor, processor))
            return toolkit;
    return NULL;
}

static struct toolkit *get_toolkit(struct request *request, struct err *err)
{
    const struct server *server = request->context;
    const char *name = get_text(&request->in), *processor = get_text(&request->in);
    struct toolkit *toolkit = find(server->toolkits, name, processor);
    if (!toolkit)
        err_set(err, ERR_NOT_FOUND, "the farm offers no CUDA %.20s for %.20s", name, processor);
    return toolkit;
}

static json_int_t size_of(const struct toolkit *toolkit, const char *library)
{
    json_int_t size = 0;
    EACH (file, &toolkit->files)
        if (text_is(file->library ?: "", library))
            size += (json_int_t)file->listed.size;
    return size;
}

static bool describe(struct request *request, struct err *err)
{
    const struct server *server = request->context;
    json_t *all = json_array();
    (void)err;
    EACH (toolkit, &server->toolkits->all) {
        json_t *libraries = json_array();
        EACH (library, &toolkit->libraries)
            json_array_append_new(libraries, json_pack("{s:o,s:I}", "name", json_text(*library),
                                                       "bytes", size_of(toolkit, *library)));
        json_array_append_new(all, json_pack("{s:s,s:s,s:I,s:o}", "name", toolkit->name,
                                             "processor", toolkit->processor, "bytes",
                                             size_of(toolkit, ""), "libraries", libraries));
    }
    request->json = json_pack("{s:o}", "toolkits", all);
    return true;
}

/* A listing on its way to a client. Hashing can take longer than a peer may stay silent. */
struct hashing {
    struct toolkits *toolkits;
    const struct toolkit *toolkit;
    struct listing listing;
    size_t file, piece;
};

static bool hash_next_piece(struct hashing *hashing, struct err *err)
{
    const struct listed_file *file = &hashing->listing.files.at[hashing->file];
    if (hashing->piece == listed_piece_count(file)) {
        hashing->file++;
        hashing->piece = 0;
        return true;
    }
    BUF(bytes);
    LOCKED(&hashing->toolkits->hashing);
    size_t piece = hashing->piece++;
    if (digest_is_set(&file->pieces[piece]))
        return true;
    if (!toolkit_read(hashing->toolkit, file, piece, &bytes, err))
        return false;
    file->pieces[piece] = digest_of(buf_span(&bytes));
    return true;
}

static bool continue_listing(void *state, struct buf *frames)
{
    BUF(message);
    struct hashing *hashing = state;
    struct err err = { 0 };
    int64_t pause_ms = clock_ms() + HEARTBEAT_MS / 2;
    while (hashing->file < hashing->listing.files.n && hash_next_piece(hashing, &err))
        if (clock_ms() > pause_ms)
            return true;
    put_err(&message, &err);
    if (!err.code)
        listing_encode(&hashing->listing, &message);
    stream_send(frames, buf_span(&message), false);
    return false;
}

/* A library that the toolkit lacks is left out, and the listing shows that. */
static bool send_listing(struct request *request, struct err *err)
{
    const struct server *server = request->context;
    struct arena *arena = &request->arena;
    const struct toolkit *toolkit = get_toolkit(request, err);
    struct strs asked = get_texts(&request->in, arena), wanted = { 0 };
    if (!wire_end(&request->in, "the request for a listing", err) || !toolkit)
        return false;
    EACH (library, &toolkit->libraries)
        if (strs_has(&asked, *library)) {
            strs_add(arena, &wanted, *library);
            strs_add_all(arena, &wanted, library_needs(arena, *library).at);
        }
    struct hashing *hashing = NEW(arena, struct hashing, 1);
    *hashing = (struct hashing){ server->toolkits, toolkit };
    EACH (library, &toolkit->libraries)
        if (strs_has(&wanted, *library))
            strs_add(arena, &hashing->listing.libraries, *library);
    EACH (file, &toolkit->files)
        if (!file->library || strs_has(&wanted, file->library))
            *LIST_ADD(arena, &hashing->listing.files) = file->listed;
    request->stream = (struct stream){ .next = continue_listing, .state = hashing };
    return true;
}

static bool send_pieces(struct request *request, struct err *err)
{
    const struct toolkit *toolkit = get_toolkit(request, err);
    if (!toolkit)
        return false;
    while (request->in.rest.n && !request->in.bad) {
        const char *path = get_text(&request->in);
        uint64_t piece = get_number(&request->in);
        const struct offered_file *file = map_get(&toolkit->by_path, span_of(path));
        if (!file || piece >= listed_piece_count(&file->listed))
            return err_set(err, ERR_NOT_FOUND, "CUDA %s has no such piece of '%.100s'",
                           toolkit->name, path);
        if (request->message.n + listed_piece_size(&file->listed, piece) > PIECE_BYTES)
            return err_set(err, ERR_LIMIT, "the pieces are past the limit of %d MiB a request",
                           PIECE_BYTES >> 20);
        if (!toolkit_read(toolkit, &file->listed, piece, &request->message, err))
            return false;
    }
    return wire_end(&request->in, "the list of pieces", err);
}

static bool start(struct server *server, struct arena *arena, struct err *err)
{
    struct toolkits *toolkits = server->toolkits = NEW(arena, struct toolkits, 1);
    pthread_mutex_init(&toolkits->hashing, NULL);
    EACH (dir, &server->offered_toolkits) {
        struct toolkit toolkit = { 0 };
        if (!toolkit_scan(&toolkit, arena, *dir, err))
            return err_wrap(err, "cannot offer '%s'", *dir);
        const struct toolkit *twin = find(toolkits, toolkit.name, toolkit.processor);
        if (twin)
            return err_set(err, ERR_INVALID, "'%s' and '%s' are both CUDA %s for %s; offer one",
                           twin->root, toolkit.root, toolkit.name, toolkit.processor);
        *LIST_ADD(arena, &toolkits->all) = toolkit;
        LOG("toolkit_offered", "name", toolkit.name, "toolkit", toolkit.root);
    }
    return true;
}

static const struct route routes[] = {
    { "GET", TOOLKITS_PATH, CLIENTS, describe },
    { "POST", TOOLKIT_LISTING_PATH, CLIENTS, send_listing },
    { "POST", TOOLKIT_PIECES_PATH, CLIENTS, send_pieces },
    { 0 },
};

const struct service toolkit_service = { routes, start };
