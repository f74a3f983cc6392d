#include "runner_process.h"
#include "base/clock.h"
#include "base/thread.h"
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define RUNNER "/.rnvcc/runner"
enum { CHECK_MS = 20, READ_BYTES = 64 << 10, MOST_ANSWER_BYTES = 64 << 20 };

struct runner_process {
    struct arena arena;
    struct runner_setup setup;
    const struct gpu_access *access;
    struct stage stage;
    int ends[2]; /* ours, and the runner's */
    pthread_t thread;
    _Atomic bool must_stop, has_ended;
    struct result result;
    struct err err;
};

static bool keep_going(void *context, struct workspace *space, struct capture *capture)
{
    (void)space, (void)capture;
    return !((struct runner_process *)context)->must_stop;
}

/* The runner is this machine's own program, and uses its libraries. */
static bool mount_system(struct runner_process *process, struct sandbox *sandbox,
                         struct workspace *space, struct err *err)
{
    for (const char *const *path = STRS("/usr", "/lib", "/lib64", "/etc/ld.so.cache"); *path;
         path++)
        if (access(*path, F_OK) == 0 &&
            !sandbox_mount(sandbox, space, MOUNT_READ, *path, *path, err))
            return false;
    return sandbox_mount(sandbox, space, MOUNT_READ, process->setup.program, RUNNER, err);
}

/* A thread for each, because a sandbox dies with the thread that started it. */
static void *host(void *context)
{
    struct runner_process *process = context;
    struct sandbox sandbox = *process->setup.sandbox;
    struct workspace space = { &process->arena, &process->stage, process->setup.store,
                               .root = NULL };
    struct err *err = &process->err;
    sandbox.keep_going = keep_going;
    sandbox.context = process;
    sandbox.input = process->ends[1];
    sandbox.limits.seconds = UINT32_MAX;
    if ((space.root = dir_make_unique(space.arena, process->setup.jobs_dir, "", err)) &&
        workspace_build(&space, err) && mount_system(process, &sandbox, &space, err) &&
        gpu_access_grant(process->access, &sandbox, &space, err) &&
        sandbox_run(&sandbox, &space, &process->result, err))
        err->code = ERR_NONE;
    workspace_release(&space);
    process->has_ended = true;
    fd_close(&process->ends[1]);
    return NULL;
}

struct runner_process *runner_process_start(const struct runner_setup *setup,
                                            const struct gpu_access *access, const char *sanitizer)
{
    struct runner_process *process = must_have(calloc(1, sizeof *process));
    process->setup = *setup;
    process->access = access;
    process->stage = (struct stage){ TOOL_SMOKE, .dir = "/work",
                                     .gpu.sanitizer = arena_strdup(&process->arena, sanitizer) };
    strs_add_all(&process->arena, &process->stage.argv,
                 STRS(RUNNER, "smoke", process->stage.gpu.sanitizer));
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, process->ends) < 0)
        must_have(NULL);
    process->thread = thread_start(host, process);
    return process;
}

void runner_process_free(struct runner_process *process)
{
    if (!process)
        return;
    process->must_stop = true;
    pthread_join(process->thread, NULL);
    fd_close(&process->ends[0]);
    arena_release(&process->arena);
    free(process);
}

void runner_job_release(struct runner_job *job)
{
    buf_release(&job->answers);
    buf_release(&job->said);
}

/* Takes the last frame off the answers, if it has come. */
static bool take_verdict(struct runner_job *job)
{
    for (struct span rest = buf_span(&job->answers), frame; take_frame(&rest, &frame);)
        if (span_starts(frame, "{\"faulted\":")) {
            job->faulted = span_contains(frame, "true");
            job->answers.n = (size_t)(frame.at - job->answers.at) - sizeof(uint32_t);
            return true;
        }
    return false;
}

/* Sends and receives what it can. False once the runner's end is closed. */
static bool converse(int socket, struct span *unsent, struct buf *answers)
{
    struct pollfd watched = { socket, unsent->n ? POLLOUT : POLLIN, 0 };
    if (poll(&watched, 1, CHECK_MS) <= 0)
        return true;
    ssize_t moved = unsent->n
                        ? send(socket, unsent->at, unsent->n, MSG_DONTWAIT | MSG_NOSIGNAL)
                        : recv(socket, buf_reserve(answers, READ_BYTES), READ_BYTES, MSG_DONTWAIT);
    if (moved > 0 && unsent->n)
        *unsent = (struct span){ unsent->at + moved, unsent->n - (size_t)moved };
    else if (moved > 0)
        buf_commit(answers, (size_t)moved);
    return moved > 0 || (moved < 0 && errno == EAGAIN);
}

bool runner_process_serve(struct runner_process *process, struct runner_job *job, struct err *err)
{
    BUF(request);
    bool has_verdict = false, is_watched = *process->stage.gpu.sanitizer;
    put_frame(&request, job->order);
    put_frame(&request, job->module);
    job->faulted = true;
    for (struct span unsent = buf_span(&request);
         converse(process->ends[0], &unsent, &job->answers);) {
        /* Waiting for the runner to give up its context would take longer than the test did. */
        if ((has_verdict = has_verdict || take_verdict(job)) && !is_watched)
            return true;
        if (*job->is_cancelled)
            return err_set(err, ERR_CANCELLED, "cancelled");
        if (clock_ms() > job->deadline_ms || job->answers.n > MOST_ANSWER_BYTES)
            return err_set(err, ERR_LIMIT, "the smoke test went past its deadline");
    }
    while (!process->has_ended)
        clock_sleep_ms(1);
    *err = process->err;
    job->status = process->result.status;
    buf_add_span(&job->said, process->result.out);
    buf_add_span(&job->said, process->result.errors);
    return !err->code;
}
