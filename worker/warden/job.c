#include "job.h"
#include "../loader/loader.h"
#include "base/file.h"
#include "confine.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t group;

static void kill_job(int number)
{
    int saved = errno;
    (void)number;
    kill(-group, SIGKILL);
    errno = saved;
}

static void reap(int number)
{
    int saved = errno, status = 0;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        if (ended != group)
            continue;
        kill_job(number);
        while (waitpid(-1, NULL, __WALL) > 0)
            continue;
        _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    }
    errno = saved;
}

/* What the first process tells us before it runs the loader, in memory that we share. */
struct birth {
    int listener, failure;
};

static int load_filter(const struct sock_fprog *filter)
{
    /* Since Linux 5.19: a signal does not interrupt a call that the warden has begun to answer. */
    const int listen = SECCOMP_FILTER_FLAG_NEW_LISTENER, hold_signals = 1 << 5;
    long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, listen | hold_signals, filter);
    if (listener < 0 && errno == EINVAL)
        listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, listen, filter);
    return (int)listener;
}

/* Nobody answers the filter yet, so after it this makes only calls that it lets through. */
static void become_job(const struct order *order, int loader, int rules, struct birth *birth)
{
    struct sock_fprog filter = { (unsigned short)(order->filter.n / sizeof(struct sock_filter)),
                                 (struct sock_filter *)order->filter.at };
    sigset_t none;
    sigemptyset(&none);
    if (setpgid(0, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && confine_by(rules) &&
        sigprocmask(SIG_SETMASK, &none, NULL) == 0 && (birth->listener = load_filter(&filter)) >= 0)
        syscall(SYS_execveat, loader, "", order->argv.at, order->env.at, AT_EMPTY_PATH);
    birth->failure = errno;
    syscall(SYS_exit_group, 127);
}

bool job_start(struct job *job, int program, const char *real_dir, struct err *err)
{
    struct sigaction action = { .sa_handler = reap, .sa_flags = SA_RESTART };
    struct birth *birth =
        mmap(NULL, sizeof *birth, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    FD(loader, open(job->order.loader, O_RDONLY | O_CLOEXEC));
    FD(rules, confine_rules_for_job(&job->order));
    FD(shown, dup2(program, LOADER_PROGRAM_FD));
    sigfillset(&action.sa_mask);
    if (birth == MAP_FAILED || loader < 0 || rules < 0 || shown < 0 || chdir(real_dir) < 0 ||
        prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || sigprocmask(SIG_BLOCK, &action.sa_mask, NULL) < 0)
        return err_errno(err, "cannot prepare the job");
    /* Until it runs the loader it shares our descriptors, which is how we get the listener. */
    group = job->first = (pid_t)syscall(SYS_clone, CLONE_VFORK | CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
    if (group == 0)
        become_job(&job->order, loader, rules, birth);
    if (group < 0 || (errno = birth->failure))
        return err_errno(err, "cannot start a job under seccomp");
    job->listener = birth->listener;
    sigaction(SIGCHLD, &action, NULL);
    action.sa_handler = kill_job;
    sigaction(SIGTERM, &action, NULL);
    return true;
}

bool job_has(const struct job *job, long pid)
{
    return pid > 0 && pid == (pid_t)pid && getpgid((pid_t)pid) == job->first;
}
