#include "base/clock.h"
#include "ctl/agent.h"
#include "ctl/command.h"
#include "graph/graph.h"
#include "net/pack.h"
#include <poll.h>

enum { MOST_ROUNDS = 6, QUICK_RETRIES = 3, FIRST_PAUSE_MS = 100, LONGEST_PAUSE_MS = 2000 };

static bool post(struct agent_call *call, const char *path, struct span request, struct buf *reply,
                 struct err *err)
{
    const struct uploader *uploader = &call->uploader;
    struct exchange exchange = { path, request, uploader->cancel_socket, uploader->traffic,
                                 .reply = reply };
    return farm_exchange(uploader->farm, &exchange, err);
}

/* What the reader has passed goes to the wrapper; the pack after it goes into the cache. */
static bool hand_over(struct agent_call *call, const char *start, struct wire *in, struct err *err)
{
    buf_add(call->out, start, (size_t)(in->rest.at - start));
    return pack_unpack(in, &call->uploader.cache, NULL, err);
}

static bool find_records(struct agent_call *call, struct err *err)
{
    BUF(reply);
    if (!post(call, "/v1/records/find", call->in.rest, &reply, err))
        return false;
    struct wire in = { buf_span(&reply), false };
    get_number(&in);
    get_digests(&in, call->arena);
    return hand_over(call, reply.at, &in, err);
}

static bool fetch(struct agent_call *call, struct err *err)
{
    BUF(reply);
    return post(call, "/v1/blobs/get", call->in.rest, &reply, err) &&
           hand_over(call, reply.at, &(struct wire){ buf_span(&reply), false }, err);
}

/* A server may ask only for what the job names, not for whatever else is in the cache. */
static bool keep_offered(const struct map *files, const struct digests *named,
                         struct digests *asked, struct err *err)
{
    EACH (id, asked)
        if (!map_get(files, digest_span(id)) && !digests_has(named, id))
            return err_set(err, ERR_INVALID, "the farm asks for a file that is no part of the job");
    return true;
}

static bool relay_output(void *context, struct span message, struct err *err)
{
    BUF(frame);
    const struct agent_call *call = context;
    struct wire in = { message, false };
    if (get_number(&in) != JOB_OUTPUT)
        return true;
    put_number(&frame, ERR_CODES);
    buf_add_span(&frame, in.rest);
    return frame_send(call->uploader.cancel_socket, buf_span(&frame)) ||
           err_set(err, ERR_CANCELLED, "cancelled");
}

static bool read_job_reply(struct agent_call *call, const struct graph *graph, struct span reply,
                           struct digests *asked, struct err *err)
{
    struct wire in = { reply, false };
    struct outcome outcome;
    enum job_reply kind = get_below(&in, JOB_REPLIES);
    if (kind == JOB_NEEDS_BLOBS) {
        *asked = get_digests(&in, call->arena);
        return err_set(err, ERR_MISSING,
                       "the farm keeps losing the job's files; is its cache too small?");
    }
    if (kind != JOB_DONE) {
        get_err(&in, err);
        return err->code ? false : err_set(err, ERR_INVALID, "the farm's answer is malformed");
    }
    const char *start = in.rest.at;
    outcome_decode(&in, graph, call->arena, &outcome);
    call->out->n = 0;
    return hand_over(call, start, &in, err);
}

struct retries {
    int rounds, failures;
    int64_t attempt_began_ms, failing_since_ms;
};

/* A call that could compile locally gives the farm a few quick tries, and only if it has answered.
 * One that cannot waits for as long as the farm is busy, and for a minute while it fails over. */
static bool is_worth_another_try(const struct agent_call *call, struct retries *retries,
                                 enum err_code code)
{
    bool has_answered = call->uploader.traffic->received;
    int64_t now_ms = clock_ms();
    if (code == ERR_MISSING)
        return ++retries->rounds < MOST_ROUNDS;
    if (now_ms - retries->attempt_began_ms > PATIENCE_MS)
        retries->failures = 0;
    if (!retries->failures++ || code == ERR_BUSY)
        retries->failing_since_ms = now_ms;
    if (code != ERR_UNREACHABLE && code != ERR_BUSY)
        return false;
    if (call->insist && has_answered)
        return now_ms - retries->failing_since_ms < PATIENCE_MS;
    return retries->failures <= (call->insist   ? QUICK_RETRIES + 2
                                 : has_answered ? QUICK_RETRIES
                                                : 0);
}

/* False if the wrapper has gone. The pauses differ, so that a build's calls do not return at once.
 */
static bool pause_before_retry(const struct agent_call *call, struct retries *retries)
{
    int tries = retries->failures + (retries->rounds > 2 ? retries->rounds - 2 : 0);
    int most_ms = tries > 4 ? LONGEST_PAUSE_MS : tries ? FIRST_PAUSE_MS << tries : 0;
    struct pollfd wrapper = { call->uploader.cancel_socket, POLLIN, 0 };
    poll(&wrapper, 1, most_ms / 2 + (int)(clock_file_ns() / 1000 % (most_ms / 2 + 1)));
    retries->attempt_began_ms = clock_ms();
    return !wrapper.revents;
}

/* Finished stages are hits, so a job that was cut off is simply sent again, unless it is
 * a program that may have printed something. */
static bool run_job(struct agent_call *call, struct err *err)
{
    BUF(reply);
    struct map files = { 0 };
    struct span job = get_bytes(&call->in);
    struct digests named = get_digests(&call->in, call->arena), asked = named;
    while (call->in.rest.n) {
        struct digest id = get_digest(&call->in);
        map_put(call->arena, &files, span_copy(call->arena, digest_span(&id)), get_text(&call->in));
    }
    call->uploader.files = &files;
    struct graph graph;
    struct wire encoded = { job, false };
    get_text(&encoded);
    graph_decode(&encoded, call->arena, &graph);
    bool may_repeat = !graph.nodes.n || graph.nodes.at[0].stage.tool != TOOL_RUN;
    struct exchange exchange = {
        "/v1/jobs", job,   call->uploader.cancel_socket, call->uploader.traffic, relay_output,
        call,       &reply
    };
    int64_t began_ms = clock_ms();
    for (struct retries retries = { .attempt_began_ms = began_ms };;) {
        bool is_sent =
            keep_offered(&files, &named, &asked, err) && upload(&call->uploader, &asked, err);
        int64_t upload_ms = clock_ms() - began_ms;
        if (is_sent && farm_exchange(call->uploader.farm, &exchange, err) &&
            read_job_reply(call, &graph, buf_span(&reply), &asked, err)) {
            put_number(call->out, (uint64_t)upload_ms);
            put_number(call->out, call->uploader.traffic->sent);
            put_number(call->out, call->uploader.traffic->received);
            return true;
        }
        if ((is_sent && !may_repeat && err->code == ERR_UNREACHABLE) ||
            !is_worth_another_try(call, &retries, err->code))
            return false;
        if (!pause_before_retry(call, &retries))
            return err_set(err, ERR_CANCELLED, "cancelled");
    }
}

static bool add_record(struct agent_call *call, struct err *err)
{
    struct span names = { call->in.rest.at, 2 * sizeof(struct digest) };
    get_digest(&call->in);
    get_digest(&call->in);
    struct digests blobs = get_digests(&call->in, call->arena);
    /* The wrapper need not wait for this. */
    call->uploader.cancel_socket = 0;
    return wire_end(&call->in, "the request", err) && upload(&call->uploader, &blobs, err) &&
           post(call, "/v1/records/add", names, NULL, err);
}

static bool list_gpus(struct agent_call *call, struct err *err)
{
    struct strs gpus = { 0 };
    if (!command_list_gpus(call->uploader.farm, call->arena, &gpus, err))
        return false;
    put_texts(call->out, &gpus);
    return true;
}

bool agent_handle(enum agent_request kind, struct agent_call *call, struct err *err)
{
    static bool (*const handlers[AGENT_REQUESTS])(struct agent_call *, struct err *) = {
        [AGENT_FIND_RECORDS] = find_records, [AGENT_FETCH] = fetch,
        [AGENT_RUN_JOB] = run_job,           [AGENT_ADD_RECORD] = add_record,
        [AGENT_LIST_GPUS] = list_gpus,
    };
    return handlers[kind](call, err);
}
