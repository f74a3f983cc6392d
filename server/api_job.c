/* One client's graph, from its request to its reply. Closing the connection cancels it. */
#include "api.h"
#include "base/clock.h"
#include "base/map.h"
#include "dashboard/history.h"
#include "net/pack.h"
#include <sys/eventfd.h>

/* What a tree asks of a worker. */
struct tree_needs {
    struct digests code, lacking;
};

struct job {
    struct request *request;
    struct arena *arena;
    struct server *server;
    struct store store;
    const char *id;
    struct graph graph;
    struct LIST_OF(struct edge) wanted;
    struct runner *runner;
    struct seat *seat;
    int wake;
    int64_t began_ms;
    /* Filled in when the first stage has to run. */
    bool is_surveyed;
    struct map trees;
    struct digests absent, unobtainable;
};

static void note_absent(struct job *job, const struct digest *id, bool may_be_a_tool)
{
    *LIST_ADD(job->arena, &job->absent) = *id;
    if (!may_be_a_tool || !scheduler_has_tool(job->server->scheduler, id))
        *LIST_ADD(job->arena, &job->unobtainable) = *id;
}

static bool survey_tree(struct job *job, const struct digest *id, struct err *err)
{
    ARENA(arena);
    VIEW(blob);
    struct tree tree = { 0 };
    if (!digest_is_set(id) || map_get(&job->trees, digest_span(id)) ||
        !store_view(&job->store, id, &blob, err))
        return true;
    if (!tree_decode(blob.bytes, &arena, &tree, err))
        return false;
    struct tree_needs *needs = NEW(job->arena, struct tree_needs, 1);
    map_put(job->arena, &job->trees, digest_span(id), needs);
    EACH (entry, &tree) {
        if (entry->kind == ENTRY_CODE)
            *LIST_ADD(job->arena, &needs->code) = entry->id;
        if (tree_entry_has_blob(entry) && !store_has(&job->store, &entry->id)) {
            *LIST_ADD(job->arena, &needs->lacking) = entry->id;
            note_absent(job, &entry->id, true);
        }
    }
    return true;
}

/* Looks at the whole graph, so that the client hears of all that is missing at once. */
static bool survey(struct job *job, struct err *err)
{
    struct digests given = { 0 };
    job->is_surveyed = true;
    EACH (node, &job->graph.nodes)
        stage_list_blobs(&node->stage, job->arena, &given);
    EACH (id, &given)
        if (!store_has(&job->store, id))
            note_absent(job, id, false);
    EACH (node, &job->graph.nodes)
        for (size_t i = 0; i < STAGE_TREES; i++)
            if (!survey_tree(job, &node->stage.trees[i], err))
                return false;
    if (!job->unobtainable.n)
        return true;
    job->absent = job->unobtainable;
    return err_set(err, ERR_MISSING, "the farm lacks some of the job's files");
}

static bool start_stage(void *context, size_t node, const struct stage *stage, unsigned urgency,
                        struct err *err)
{
    struct job *job = context;
    struct demand demand = { .node = node, .stage = stage, .urgency = urgency };
    if (!job->is_surveyed && !survey(job, err))
        return false;
    for (size_t i = 0; i < STAGE_TREES; i++) {
        const struct tree_needs *needs = map_get(&job->trees, digest_span(&stage->trees[i]));
        if (!needs)
            continue;
        EACH (id, &needs->code)
            *LIST_ADD(job->arena, &demand.code) = *id;
        EACH (id, &needs->lacking)
            *LIST_ADD(job->arena, &demand.lacking) = *id;
    }
    seat_submit(job->seat, &demand, clock_ms());
    return true;
}

static bool write_outcome(struct job *job, struct buf *reply, struct err *err)
{
    const struct outcome *outcome = runner_outcome(job->runner);
    struct digests ids = { 0 };
    EACH (wanted, &job->wanted)
        if (outcome->at[wanted->node].fate != NODE_SKIPPED)
            *LIST_ADD(job->arena, &ids) =
                outcome->at[wanted->node].result.outputs.at[wanted->output];
    put_number(reply, JOB_DONE);
    outcome_encode(outcome, reply);
    return pack_from_store(reply, &job->store, &ids, err);
}

static void write_failure(const struct job *job, const struct err *err, struct buf *reply)
{
    reply->n = 0;
    put_number(reply, err->code == ERR_MISSING ? JOB_NEEDS_BLOBS : JOB_FAILED);
    if (err->code == ERR_MISSING)
        put_digests(reply, &job->absent);
    else
        put_err(reply, err);
}

static void take_events(struct job *job, struct buf *frames)
{
    for (struct event event; seat_next_event(job->seat, job->arena, &event);) {
        BUF(message);
        runner_report(job->runner, &event);
        if (event.kind != EVENT_OUTPUT)
            continue;
        put_number(&message, JOB_OUTPUT);
        put_bytes(&message, event.result.out);
        put_bytes(&message, event.result.errors);
        stream_send(frames, buf_span(&message), false);
    }
}

/* Runs the job until it ends, there is something to send, or a heartbeat is due. */
static bool advance(struct job *job, struct buf *frames, struct err *err)
{
    for (int64_t due = clock_ms() + HEARTBEAT_MS;;) {
        take_events(job, frames);
        if (!runner_advance(job->runner, err))
            return false;
        int64_t left = due - clock_ms();
        if (runner_done(job->runner) || frames->n || left <= 0)
            return true;
        if (!request_wait(job->request, job->wake, (int)left))
            return err_set(err, ERR_CANCELLED, "cancelled");
    }
}

static void leave_seat(struct job *job)
{
    if (job->seat)
        seat_close(job->seat);
    job->seat = NULL;
}

static bool next_frames(void *state, struct buf *frames)
{
    BUF(reply);
    struct job *job = state;
    struct err err;
    bool ok = advance(job, frames, &err);
    if (ok && !runner_done(job->runner))
        return true;
    leave_seat(job);
    if (!(ok = ok && write_outcome(job, &reply, &err)))
        write_failure(job, &err, &reply);
    history_add(job->server, &(struct ended_job){ job->id, &job->request->token, &job->graph,
                                                  runner_outcome(job->runner), ok ? NULL : &err,
                                                  clock_ms() - job->began_ms });
    stream_send(frames, buf_span(&reply), true);
    return false;
}

static void job_release(void *state)
{
    struct job *job = state;
    leave_seat(job);
    fd_close(&job->wake);
}

static bool read_job(struct job *job, struct wire *in, struct err *err)
{
    if (in->rest.n > MOST_GRAPH_BYTES)
        return err_set(err, ERR_LIMIT, "the graph is past the limit of %d MiB",
                       MOST_GRAPH_BYTES >> 20);
    job->id = get_text(in);
    graph_decode(in, job->arena, &job->graph);
    while (in->rest.n && job->graph.nodes.n) {
        struct edge *wanted = LIST_ADD(job->arena, &job->wanted);
        wanted->node = get_below(in, job->graph.nodes.n);
        wanted->output = get_below(in, job->graph.nodes.at[wanted->node].stage.outputs.n);
    }
    const struct token *token = &job->request->token;
    EACH (node, &job->graph.nodes)
        if (stage_uses_gpu(&node->stage) && !token->may_use_gpus)
            return err_set(err, ERR_FORBIDDEN, "the token '%s' may not run code on the farm's GPUs",
                           token->name);
    return wire_end(in, "the graph", err);
}

bool api_run_job(struct request *request, struct err *err)
{
    const struct token *token = &request->token;
    struct job *job = NEW(&request->arena, struct job, 1);
    *job = (struct job){ request,
                         &request->arena,
                         request->context,
                         api_team_store(request, token->team),
                         .began_ms = clock_ms(),
                         .wake = eventfd(0, EFD_CLOEXEC) };
    request->stream = (struct stream){ next_frames, job_release, job };
    if (job->wake < 0)
        return err_errno(err, "cannot take another job");
    if (!read_job(job, &request->in, err))
        return false;
    job->runner = runner_new(job->arena, &job->graph, &job->store, start_stage, job);
    job->seat = seat_open(job->server->scheduler, token, job->id, job->wake, err);
    return job->seat;
}
