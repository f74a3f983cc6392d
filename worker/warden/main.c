/* Runs one job where there are no namespaces. Landlock leaves the job no file at all, and seccomp
 * sends here each call that names a file, a process or a socket. The answers show it what
 * bubblewrap would have: its own files at the client's paths, and nothing of the worker's.
 * A worker gives it a file that holds an order. Once the job runs, that file holds the job's
 * process group instead. The exit status is the job's. */
#include "../loader/loader.h"
#include "base/file.h"
#include "confine.h"
#include "deeds.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

static request_handler *const handlers[DEEDS] = {
    [DEED_OPEN] = file_open,
    [DEED_CREATE] = file_create,
    [DEED_STAT] = file_stat,
    [DEED_STAT_SYSTEM] = file_stat_system,
    [DEED_ACCESS] = file_access,
    [DEED_READ_LINK] = file_read_link,
    [DEED_MAKE_DIR] = file_make_dir,
    [DEED_MAKE_LINK] = file_make_link,
    [DEED_MAKE_PIPE] = file_make_pipe,
    [DEED_REMOVE] = file_remove,
    [DEED_RENAME] = file_rename,
    [DEED_HARD_LINK] = file_hard_link,
    [DEED_SET_MODE] = file_set_mode,
    [DEED_SET_TIMES] = file_set_times,
    [DEED_TRUNCATE] = file_truncate,
    [DEED_TELL_DIR] = file_tell_dir,
    [DEED_TELL_SYSTEM] = process_tell_system,
    [DEED_TELL_PID] = process_tell_pid,
    [DEED_SIGNAL] = process_signal,
    [DEED_ADJUST] = process_adjust,
    [DEED_SOCKET] = socket_make,
    [DEED_BIND] = socket_attach,
    [DEED_CONNECT] = socket_attach,
};

static bool follow_worker(const struct order *order, struct err *err)
{
    return (prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && getppid() == (pid_t)order->worker) ||
           err_set(err, ERR_CANCELLED, "the worker is gone");
}

static bool start(struct job *job, struct arena *arena, struct err *err)
{
    struct place dir, place;
    struct order *order = &job->order;
    const char *name = order->argv.at[0];
    *LIST_ADD(arena, &order->mounts) = (struct mount){ MOUNT_READ, order->loader, LOADER_PATH };
    if ((errno = -place_find(job, 0, order->dir, true, &dir)) ||
        (errno = -place_find(job, 0, path_join(arena, dir.path, name), true, &place)))
        return err_errno(err, "cannot find '%s' from '%s'", name, order->dir);
    FD(program, open(place.real, O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
    return program < 0 ? err_errno(err, "cannot open '%s'", name)
                       : job_start(job, program, dir.real, err);
}

static bool begin(struct job *job, struct arena *arena, int given, struct err *err)
{
    BUF(bytes);
    sigset_t ends;
    /* Its number may be the one that the loader needs. */
    FD(channel, fcntl(given, F_DUPFD_CLOEXEC, 0));
    if (channel < 0 || close(given) < 0 || !fd_read(channel, &bytes) || ftruncate(channel, 0) < 0)
        return err_errno(err, "cannot read its order");
    if (!order_decode(span_copy(arena, buf_span(&bytes)), arena, &job->order, err) ||
        !confine_warden(&job->order, err) || !follow_worker(&job->order, err) ||
        !start(job, arena, err))
        return false;
    if (pwrite(channel, &job->first, sizeof job->first, 0) < 0)
        return err_errno(err, "cannot answer the worker");
    sigemptyset(&ends);
    sigaddset(&ends, SIGCHLD);
    sigaddset(&ends, SIGTERM);
    sigprocmask(SIG_UNBLOCK, &ends, NULL);
    return true;
}

int main(int argc, char **argv)
{
    ARENA(arena);
    struct job job = { 0 };
    struct err err;
    uint64_t channel = 0;
    if (argc != 2 || !text_to_size(argv[1], &channel)) {
        puts("Usage: rnvcc-warden DESCRIPTOR\n\nA part of rnvcc-worker, which starts it.");
        return !text_is(argv[argc > 1], "--help") * 2;
    }
    if (begin(&job, &arena, (int)channel, &err))
        requests_serve(&job, handlers);
    /* Not exit: a leak checker could not work in here. */
    _exit(err_report(&err));
}
