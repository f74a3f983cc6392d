/* One client's graph, from its request to its reply. Closing the connection cancels it. */
#include "base/clock.h"
#include "dashboard/history.h"
#include "job.h"
#include "net/pack.h"
#include <sys/eventfd.h>

struct submission {
    struct request *request;
    struct job job;
    struct LIST_OF(struct edge) wanted;
    int64_t began_ms;
};

static bool write_outcome(struct submission *submission, struct buf *reply, struct err *err)
{
    struct job *job = &submission->job;
    const struct outcome *outcome = runner_outcome(job->runner);
    struct digests ids = { 0 };
    EACH (wanted, &submission->wanted)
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

static void send_output(void *frames, const struct result *printed)
{
    BUF(message);
    put_number(&message, JOB_OUTPUT);
    put_bytes(&message, printed->out);
    put_bytes(&message, printed->errors);
    stream_send(frames, buf_span(&message), false);
}

/* Runs the job until it ends, there is something to send, or a heartbeat is due. */
static bool advance(struct submission *submission, struct buf *frames, struct err *err)
{
    struct job *job = &submission->job;
    job->context = frames;
    for (int64_t due = clock_ms() + HEARTBEAT_MS;;) {
        if (!job_advance(job, err))
            return false;
        int64_t left = due - clock_ms();
        if (runner_done(job->runner) || frames->n || left <= 0)
            return true;
        if (!request_wait(submission->request, job->wake, (int)left))
            return err_set(err, ERR_CANCELLED, "cancelled");
    }
}

static bool next_frames(void *state, struct buf *frames)
{
    BUF(reply);
    struct submission *submission = state;
    struct job *job = &submission->job;
    struct err err;
    bool ok = advance(submission, frames, &err);
    if (ok && !runner_done(job->runner))
        return true;
    job_close(job);
    if (!(ok = ok && write_outcome(submission, &reply, &err)))
        write_failure(job, &err, &reply);
    history_add(job->server,
                &(struct ended_job){ job->id, job->token, &job->graph, runner_outcome(job->runner),
                                     ok ? NULL : &err, clock_ms() - submission->began_ms });
    stream_send(frames, buf_span(&reply), true);
    return false;
}

static void submission_release(void *state)
{
    struct submission *submission = state;
    job_close(&submission->job);
    fd_close(&submission->job.wake);
}

static bool read_job(struct submission *submission, struct wire *in, struct err *err)
{
    struct job *job = &submission->job;
    if (in->rest.n > MOST_GRAPH_BYTES)
        return err_set(err, ERR_LIMIT, "the graph is past the limit of %d MiB",
                       MOST_GRAPH_BYTES >> 20);
    job->id = get_text(in);
    graph_decode(in, job->arena, &job->graph);
    while (in->rest.n && job->graph.nodes.n) {
        struct edge *wanted = LIST_ADD(job->arena, &submission->wanted);
        wanted->node = get_below(in, job->graph.nodes.n);
        wanted->output = get_below(in, job->graph.nodes.at[wanted->node].stage.outputs.n);
    }
    return wire_end(in, "the graph", err);
}

bool api_run_job(struct request *request, struct err *err)
{
    struct submission *submission = NEW(&request->arena, struct submission, 1);
    *submission =
        (struct submission){ request,
                             { &request->arena, request->context, &request->token,
                               .wake = eventfd(0, EFD_CLOEXEC), .on_output = send_output },
                             .began_ms = clock_ms() };
    request->stream = (struct stream){ next_frames, submission_release, submission };
    if (submission->job.wake < 0)
        return err_errno(err, "cannot take another job");
    return read_job(submission, &request->in, err) && job_open(&submission->job, err);
}
