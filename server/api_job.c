/* One client's graph, from its request to its reply. Closing the connection cancels it. */
#include "base/clock.h"
#include "dashboard/history.h"
#include "job.h"
#include "net/pack.h"
#include <sys/eventfd.h>

struct submission {
    struct request *request;
    struct job job;
    struct part part;
};

static bool write_outcome(struct submission *submission, struct buf *reply, struct err *err)
{
    const struct outcome *outcome = runner_outcome(submission->part.runner);
    struct digests ids = part_wanted(&submission->part, outcome);
    struct store store = job_store(&submission->job);
    put_number(reply, JOB_DONE);
    outcome_encode(outcome, reply);
    return pack_from_store(reply, &store, &ids, err);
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
        if (job_done(job) || frames->n || left <= 0)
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
    if (ok && !job_done(job))
        return true;
    job_close(job);
    if (!(ok = ok && write_outcome(submission, &reply, &err)))
        write_failure(job, &err, &reply);
    history_add(job->server,
                &(struct ended_job){ job->id, job->token, &submission->part.graph,
                                     runner_outcome(submission->part.runner), ok ? NULL : &err,
                                     clock_ms() - submission->part.began_ms });
    stream_send(frames, buf_span(&reply), true);
    return false;
}

static void submission_release(void *state)
{
    struct submission *submission = state;
    job_close(&submission->job);
    fd_close(&submission->job.wake);
}

bool api_run_job(struct request *request, struct err *err)
{
    struct submission *submission = NEW(&request->arena, struct submission, 1);
    *submission =
        (struct submission){ request,
                             { &request->arena, request->context, &request->token,
                               .wake = eventfd(0, EFD_CLOEXEC), .on_output = send_output } };
    request->stream = (struct stream){ next_frames, submission_release, submission };
    if (submission->job.wake < 0)
        return err_errno(err, "cannot take another job");
    submission->job.id = get_text(&request->in);
    return part_decode(&submission->part, &request->in, &request->arena, err) &&
           job_add(&submission->job, &submission->part, err);
}
