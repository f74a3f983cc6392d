#include "relay.h"
#include "home/agent_link.h"
#include <fcntl.h>
#include <sys/socket.h>

struct digest relay_pack(struct relay *relay, struct span bytes)
{
    struct digest id = digest_of(bytes);
    if (map_mark(&relay->arena, &relay->packed, digest_span(&id)))
        put_bytes(&relay->blobs, bytes);
    return id;
}

static bool pack_file(struct relay *relay, const struct digest *id, const char *path,
                      struct err *err)
{
    VIEW(file);
    if (map_get(&relay->packed, digest_span(id)))
        return true;
    if (!view_open(&file, path, err))
        return false;
    relay_pack(relay, file.bytes);
    return true;
}

/* The blobs that a graph names are in the cache, unless they are among the files. */
static bool pack_inputs(struct relay *relay, struct wire *in, struct err *err)
{
    struct digests named = get_digests(in, &relay->arena);
    while (in->rest.n) {
        struct digest id = get_digest(in);
        if (!pack_file(relay, &id, get_text(in), err))
            return false;
    }
    EACH (id, &named)
        if (!pack_file(relay, id, store_path(&relay->arena, &relay->cache, id), err))
            return false;
    return true;
}

static const char *given_path(struct relay *relay, const struct digest *id)
{
    return arena_printf(&relay->arena, FRONT_GIVEN "/%s", digest_hex(id).text);
}

/* An answer is the wanted blobs' digests, and then the outcome. */
static bool pass_on(struct relay *relay, struct span answer, struct buf *out, struct err *err)
{
    struct wire in = { answer, false };
    struct digests ids = get_digests(&in, &relay->arena);
    EACH (id, &ids) {
        VIEW(blob);
        if (!view_open(&blob, given_path(relay, id), err) ||
            !store_put_as(&relay->cache, id, blob.bytes, err))
            return false;
    }
    buf_add_span(out, in.rest);
    return true;
}

static bool run_job(struct relay *relay, struct wire *in, struct buf *out, struct err *err)
{
    VIEW(answer);
    struct wire job = { get_bytes(in), false };
    get_text(&job); /* its id, which differs each time */
    struct digest key = digest_of(job.rest);
    if (view_open(&answer, given_path(relay, &key), err))
        return pass_on(relay, answer.bytes, out, err);
    if (!pack_inputs(relay, in, err))
        return false;
    if (map_mark(&relay->arena, &relay->asked, digest_span(&key)))
        *LIST_ADD(&relay->arena, &relay->questions) = span_copy(&relay->arena, job.rest);
    relay->refusals++;
    return err_set(err, ERR_BUSY, "the graph runs before the next round");
}

static bool handle(struct relay *relay, struct wire *in, struct buf *out, struct err *err)
{
    enum agent_request kind = get_below(in, AGENT_REQUESTS);
    get_number(in); /* whether to insist */
    LOCKED(&relay->lock);
    if (kind == AGENT_RUN_JOB)
        return run_job(relay, in, out, err);
    if (kind != AGENT_LIST_GPUS)
        return err_set(err, ERR_NOT_FOUND, "a posted compile shares no records");
    put_texts(out, &relay->gpus);
    return true;
}

static void answer(struct relay *relay, int socket)
{
    BUF(request);
    BUF(fields);
    BUF(reply);
    struct err err = { 0 };
    if (!frame_receive(socket, &request))
        return;
    if (handle(relay, &(struct wire){ buf_span(&request), false }, &fields, &err))
        err.code = ERR_NONE;
    put_err(&reply, &err);
    put_number(&reply, true);
    buf_add_span(&reply, buf_span(&fields));
    frame_send(socket, buf_span(&reply));
}

static void *serve(void *context)
{
    struct relay *relay = context;
    for (int socket; (socket = accept4(relay->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;
         fd_close(&socket))
        answer(relay, socket);
    return NULL;
}

static bool note_tools(struct relay *relay, struct err *err)
{
    VIEW(file);
    if (!view_open(&file, FRONT_TOOLS, err))
        return false;
    struct digests ids = get_digests(&(struct wire){ file.bytes, false }, &relay->arena);
    EACH (id, &ids)
        map_mark(&relay->arena, &relay->packed, digest_span(id));
    return true;
}

bool relay_start(struct relay *relay, const struct settings *settings, struct err *err)
{
    struct arena *arena = &relay->arena;
    const char *path = agent_dir(settings, arena, settings_join_text(settings, arena));
    relay->cache = (struct store){ settings_open_cache(settings, arena, err), CACHE_OWNER };
    if (!relay->cache.root || !note_tools(relay, err) || !dir_make(path, 0700, err))
        return false;
    FD(dir, open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
    struct sockaddr_un address = agent_address(dir);
    if ((relay->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) < 0 ||
        bind(relay->listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(relay->listener, SOMAXCONN) < 0)
        return err_errno(err, "cannot listen in '%s'", path);
    relay->thread = thread_start(serve, relay);
    return true;
}

size_t relay_refusals(struct relay *relay)
{
    LOCKED(&relay->lock);
    return relay->refusals;
}

void relay_stop(struct relay *relay)
{
    shutdown(relay->listener, SHUT_RDWR);
    pthread_join(relay->thread, NULL);
    fd_close(&relay->listener);
}

void relay_release(struct relay *relay)
{
    buf_release(&relay->blobs);
    arena_release(&relay->arena);
}
