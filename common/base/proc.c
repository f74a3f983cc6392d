#include "base/proc.h"
#include "base/file.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

enum { WATCH_MS = 10, MOST_CHILDREN = 4096, READ_SIZE = 64 << 10 };

static pthread_mutex_t children_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    pid_t pid, target;
} children[MOST_CHILDREN];

static pid_t kill_target(const struct proc *proc)
{
    return proc->own_session ? -proc->pid : proc->pid;
}

/* Runs between vfork and exec, so it makes system calls only. */
static void become_child(const struct proc *proc)
{
    const int streams[] = { proc->in, proc->out, proc->errors };
    sigset_t none;
    if ((proc->own_session && setsid() < 0) || (proc->dir && chdir(proc->dir) < 0))
        return;
    for (int i = 0; i < 3; i++)
        if (streams[i] > 0 && dup2(streams[i], i) < 0)
            return;
    /* Libraries open some without O_CLOEXEC. This fails only before Linux 5.11. */
    if (proc->is_sealed)
        syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
    for (size_t i = 0; i < COUNT(proc->shared); i++)
        if (proc->shared[i] > 0 && fcntl(proc->shared[i], F_SETFD, 0) < 0)
            return;
    /* This fails only where the hard limit is lower already. */
    for (const struct proc_limit *limit = proc->limits;
         limit && limit < proc->limits + proc->limit_count; limit++)
        setrlimit(limit->resource, &(struct rlimit){ limit->value, limit->value });
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execve(proc->program ? proc->program : proc->argv[0], (char *const *)proc->argv,
           proc->env ? (char *const *)proc->env : environ);
}

/* posix_spawn cannot set limits, and fork copies the page tables of a large worker. */
static pid_t spawn(const struct proc *proc, volatile int *failure)
{
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    pid_t pid = vfork();
    if (pid == 0) {
        become_child(proc);
        *failure = errno;
        _exit(127);
    }
    // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    return pid;
}

static void replace_child(pid_t old, pid_t pid, pid_t target)
{
    for (size_t i = 0; i < MOST_CHILDREN; i++)
        if (children[i].pid == old) {
            children[i].pid = pid;
            children[i].target = target;
            return;
        }
}

bool proc_start(struct proc *proc, struct err *err)
{
    volatile int failure = 0;
    pthread_mutex_lock(&children_lock);
    proc->pid = spawn(proc, &failure);
    if (proc->pid < 0)
        failure = errno;
    else
        replace_child(0, proc->pid, kill_target(proc));
    pthread_mutex_unlock(&children_lock);
    if (!failure)
        return true;
    if (proc->pid > 0)
        proc_wait(proc);
    errno = failure;
    return err_errno(err, "cannot run '%s'", proc->program ? proc->program : proc->argv[0]);
}

int proc_wait(struct proc *proc)
{
    /* Reaped last, so that its id is not reused while proc_kill_all may still signal it. */
    siginfo_t info = { 0 };
    int failed = (int)TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)proc->pid, &info, WEXITED | WNOWAIT));
    pthread_mutex_lock(&children_lock);
    replace_child(proc->pid, 0, 0);
    pthread_mutex_unlock(&children_lock);
    waitpid(proc->pid, NULL, 0);
    if (failed)
        return -SIGCHLD;
    return info.si_code == CLD_EXITED ? info.si_status : -info.si_status;
}

void proc_kill(const struct proc *proc, int signal)
{
    kill(kill_target(proc), signal);
}

void proc_kill_all(int signal)
{
    pthread_mutex_lock(&children_lock);
    for (size_t i = 0; i < MOST_CHILDREN; i++)
        if (children[i].pid)
            kill(children[i].target, signal);
}

void capture_release(struct capture *capture)
{
    buf_release(&capture->out);
    buf_release(&capture->errors);
}

static bool open_terminal(int ends[2])
{
    struct termios modes;
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[0] < 0 || unlockpt(ends[0]) < 0)
        return false;
    ends[1] = ioctl(ends[0], TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[1] < 0 || tcgetattr(ends[1], &modes) < 0)
        return false;
    cfmakeraw(&modes);
    return tcsetattr(ends[1], TCSANOW, &modes) == 0;
}

/* True if there may be more to read at once. */
static bool read_some(struct pollfd *stream, struct buf *into)
{
    if (stream->fd < 0)
        return false;
    ssize_t got = read(stream->fd, buf_reserve(into, READ_SIZE), READ_SIZE);
    buf_commit(into, got > 0 ? (size_t)got : 0);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        stream->fd = -1;
    return got > 0;
}

static bool has_ended(const struct proc *proc)
{
    siginfo_t info = { 0 };
    return waitid(P_PID, (id_t)proc->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid;
}

void proc_collect(struct proc *proc, int out, int errors, struct capture *capture)
{
    /* The child's end, not the pipes', ends the wait: a daemon that it started may hold them. */
    FD(exit_fd, (int)syscall(SYS_pidfd_open, proc->pid, 0));
    struct pollfd streams[] = { { out, POLLIN, 0 }, { errors, POLLIN, 0 }, { exit_fd, POLLIN, 0 } };
    int watch_ms = capture->watch_ms && exit_fd >= 0 ? capture->watch_ms : WATCH_MS;
    fcntl(out, F_SETFL, O_NONBLOCK);
    fcntl(errors, F_SETFL, O_NONBLOCK);
    for (bool ended = false, more = true, killed = false; !ended || more;) {
        if (!ended)
            poll(streams, COUNT(streams), capture->watch || exit_fd < 0 ? watch_ms : -1);
        ended = has_ended(proc);
        more = read_some(&streams[0], &capture->out);
        more |= read_some(&streams[1], &capture->errors);
        if (capture->watch && !killed && !capture->watch(capture->context, proc, capture)) {
            proc_kill(proc, proc->kill_signal ?: SIGKILL);
            killed = true;
        }
    }
    capture->status = proc_wait(proc);
}

bool proc_capture(struct proc *proc, struct capture *capture, struct err *err)
{
    int out[2] = { -1, -1 }, errors[2] = { -1, -1 };
    bool ok = (pipe2(out, O_CLOEXEC) == 0 &&
               (capture->terminal ? open_terminal(errors) : pipe2(errors, O_CLOEXEC) == 0)) ||
              err_errno(err, "cannot make a pipe or a terminal");
    proc->out = out[1];
    proc->errors = errors[1];
    ok = ok && proc_start(proc, err);
    fd_close(&out[1]);
    fd_close(&errors[1]);
    if (ok)
        proc_collect(proc, out[0], errors[0], capture);
    fd_close(&out[0]);
    fd_close(&errors[0]);
    return ok;
}
