/* The public API: compiles for callers that have no client (docs/http-api.md). */
#include "base/embed.h"
#include "compile/fleet.h"
#include "compile/held.h"
#include "compile/reply.h"
#include <sys/eventfd.h>

EMBED(openapi, OPENAPI_PATH)

static bool while_connected(void *request, int wake, struct err *err)
{
    return request_wait(request, wake, HEARTBEAT_MS) || err_set(err, ERR_CANCELLED, "cancelled");
}

static bool run_attended(struct request *request, struct post *post, struct err *err)
{
    FD(wake, post->has_ended ? -1 : eventfd(0, EFD_CLOEXEC));
    if (post->has_ended)
        return true;
    if (wake < 0)
        return err_errno(err, "cannot take another job");
    post_run(post, &(struct post_owner){ request->context, &request->token, wake, while_connected,
                                         request, .is_patient = false });
    return true;
}

static bool run_held(struct request *request, struct post *post, int seconds, struct err *err)
{
    const char *id = post->id;
    struct err ignored;
    if (!held_add(request, post, err))
        return false;
    if (post->has_ended || held_await(request, id, seconds, post, err))
        return true;
    /* Nobody knows its id. */
    held_cancel(request, id, post, &ignored);
    return false;
}

static bool header_is(const struct request *request, const char *name, const char *type)
{
    return strncasecmp(request_header(request, name) ?: "", type, strlen(type)) == 0;
}

static bool read_posting(struct request *request, struct posting *posting, struct err *err)
{
    posting_init(posting, &request->arena);
    return (header_is(request, "Content-Type", "application/json")
                ? posting_read_json(posting, request->in.rest, err)
                : posting_read_form(posting, request, err)) &&
           posting_finish(posting, err);
}

static bool create(struct request *request, struct err *err)
{
    struct posting posting;
    struct post post;
    bool is_raw = header_is(request, "Accept", RAW_BYTES);
    if (!read_posting(request, &posting, err))
        return false;
    if (is_raw && (posting.order.artifacts.n > 1 || posting.order.smoke))
        return err_set(err, ERR_INVALID,
                       "a reply of " RAW_BYTES " holds one output and nothing else");
    /* Nothing would show it, unless the post can be asked for later. */
    posting.order.report &= !is_raw || posting.wait_s != WAIT_TO_THE_END;
    if (!post_begin(&post, &posting, request, err) ||
        !(posting.wait_s == WAIT_TO_THE_END ? run_attended(request, &post, err)
                                            : run_held(request, &post, posting.wait_s, err)))
        return false;
    if (post.fault.code) {
        *err = post.fault;
        return false;
    }
    return is_raw ? reply_output(request, &post, posting.order.artifacts.at[0], err)
                  : reply_post(request, &post, err);
}

/* The path ends in ID, or in ID/OUTPUT. */
static bool show(struct request *request, struct err *err)
{
    struct post post;
    int seconds;
    const char *slash = strchrnul(request->tail, '/'),
               *id = arena_copy(&request->arena, request->tail, (size_t)(slash - request->tail));
    enum artifact artifact = artifact_named(slash + (*slash != '\0'));
    if (*slash && artifact == ARTIFACTS)
        return err_set(err, ERR_NOT_FOUND, "there is no output '%.40s'", slash + 1);
    return posting_parse_wait(request_query(request, "wait") ?: "0", &seconds, err) &&
           held_await(request, id, seconds, &post, err) &&
           (*slash ? reply_output(request, &post, artifact, err) : reply_post(request, &post, err));
}

static bool cancel(struct request *request, struct err *err)
{
    struct post post;
    return held_cancel(request, request->tail, &post, err) && reply_post(request, &post, err);
}

static bool list_compilers(struct request *request, struct err *err)
{
    struct fleet fleet = fleet_survey(request->context, request->token.team, &request->arena);
    (void)err;
    request->json = fleet_describe(&fleet);
    return true;
}

static bool describe(struct request *request, struct err *err)
{
    (void)err;
    request->type = "application/json";
    buf_add_span(&request->message, openapi());
    return true;
}

static bool start(struct server *server, struct arena *arena, struct err *err)
{
    (void)err;
    server->compiles = held_new(server, arena);
    return true;
}

static void stop(struct server *server)
{
    held_stop(server->compiles);
}

static const struct route routes[] = {
    { "POST", COMPILES_PATH, CLIENTS, create, POSTING_MOST_BYTES },
    { "GET", COMPILES_PATH "/*", CLIENTS, show },
    { "DELETE", COMPILES_PATH "/*", CLIENTS, cancel },
    { "GET", "/v1/compilers", CLIENTS, list_compilers },
    { "GET", "/v1/openapi.json", ANYONE, describe },
    { 0 },
};

const struct service compile_service = { routes, start, stop };
