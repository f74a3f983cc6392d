#include "net/daemon.h"
#include "base/file.h"
#include "base/thread.h"
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

static _Atomic unsigned stop_requests;

static void *count_stop_requests(void *unused)
{
    for (;; stop_requests++)
        stop_signals_wait();
    return unused;
}

/* A handler, not SIG_IGN, which children would inherit. */
static void do_nothing(int number)
{
    (void)number;
}

static int open_lock(const char *data_dir, int flags)
{
    ARENA(arena);
    return open(path_join(&arena, data_dir, "lock"), flags | O_CLOEXEC, 0600);
}

bool daemon_begin(const char *data_dir, struct err *err)
{
    struct rlimit files;
    if (!dir_make(data_dir, 0700, err))
        return false;
    /* A record lock, because that kind tells who holds it. */
    int lock = open_lock(data_dir, O_RDWR | O_CREAT);
    if (lock < 0)
        return err_errno(err, "cannot write in '%s'", data_dir);
    if (fcntl(lock, F_SETLK, &(struct flock){ .l_type = F_WRLCK }) < 0) {
        fd_close(&lock);
        return err_set(err, ERR_BUSY, "process %d is using '%s' already", daemon_find(data_dir),
                       data_dir);
    }
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
    /* Each request needs buffers of a few MB. Handed back at once, they are faulted in again. */
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);
    mallopt(M_TOP_PAD, 4 << 20);
    mallopt(M_ARENA_MAX, 4);
    signal(SIGPIPE, do_nothing);
    stop_signals_block();
    thread_detach(count_stop_requests, NULL);
    return true;
}

unsigned daemon_is_stopping(void)
{
    return stop_requests;
}

pid_t daemon_find(const char *data_dir)
{
    struct flock holder = { .l_type = F_WRLCK };
    FD(lock, open_lock(data_dir, O_RDONLY));
    return lock >= 0 && fcntl(lock, F_GETLK, &holder) == 0 && holder.l_type != F_UNLCK
               ? holder.l_pid
               : 0;
}
