#include "syscall_filter.h"
#include "base/file.h"
#include "loader/loader.h"
#include "warden/calls.h"
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* These reach only the caller, its children, and what it holds open. */
static const char harmless[] =
    /* descriptors */
    "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close "
    "close_range dup dup2 dup3 pipe pipe2 fstat fstatfs getdents getdents64 fchdir ftruncate "
    "fallocate fadvise64 readahead fsync fdatasync flock sendfile splice copy_file_range umask "
    "memfd_create eventfd eventfd2 signalfd signalfd4 timerfd_create timerfd_settime "
    "timerfd_gettime poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait "
    "epoll_pwait epoll_pwait2 "
    /* sockets that it has */
    "listen accept accept4 sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg shutdown getsockname "
    "getpeername getsockopt setsockopt "
    /* memory */
    "brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall "
    "munlockall membarrier get_mempolicy set_mempolicy mbind "
    /* processes and threads */
    "fork vfork exit exit_group wait4 waitid futex set_tid_address set_robust_list rseq prctl "
    "arch_prctl gettid getppid getpgrp getpgid getsid getuid geteuid getresuid getgid getegid "
    "getresgid getgroups capget getrlimit setrlimit getrusage getpriority getcpu sched_yield "
    "sched_getaffinity sched_getparam sched_getscheduler sched_get_priority_max "
    "sched_get_priority_min "
    /* signals and time */
    "rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack pause "
    "restart_syscall alarm getitimer setitimer timer_create timer_settime timer_gettime "
    "timer_getoverrun timer_delete nanosleep clock_nanosleep clock_gettime clock_getres "
    "gettimeofday time times sysinfo getrandom";

/* Not those that aim signals at another process, or hold a lease on a file of the store. */
static const int fcntl_commands[] = { F_DUPFD,      F_DUPFD_CLOEXEC, F_GETFD,     F_SETFD,
                                      F_GETFL,      F_SETFL,         F_GETLK,     F_SETLK,
                                      F_SETLKW,     F_OFD_GETLK,     F_OFD_SETLK, F_OFD_SETLKW,
                                      F_GETPIPE_SZ, F_SETPIPE_SZ,    F_ADD_SEALS, F_GET_SEALS };

enum {
    NEW_NAMESPACES = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER |
                     CLONE_NEWPID | CLONE_NEWNET,
    SOCKET_KIND = 0xf,
    /* The second byte of an ioctl says whose it is. */
    IOCTL_OWNER = 0xff00,
    OF_TERMINALS = 'T' << 8,
    OF_NVIDIA = 'F' << 8,
    OF_NVIDIA_UVM = 0,
    OF_WSL_GPUS = 'G' << 8
};

struct rules {
    scmp_filter_ctx filter;
    int failure;
};

#define RULE(rules, action, number, ...)                                                           \
    add_rule(rules, action, number, (struct scmp_arg_cmp[3]){ __VA_ARGS__ })
#define ALLOW(rules, name, ...) RULE(rules, SCMP_ACT_ALLOW, SCMP_SYS(name), __VA_ARGS__)
#define ALWAYS                                                                                     \
    {                                                                                              \
        0                                                                                          \
    }
#define IS(argument, value)                                                                        \
    {                                                                                              \
        argument, SCMP_CMP_EQ, value, 0                                                            \
    }
#define IS_NOT(argument, value)                                                                    \
    {                                                                                              \
        argument, SCMP_CMP_NE, value, 0                                                            \
    }
#define HAS(argument, mask, value)                                                                 \
    {                                                                                              \
        argument, SCMP_CMP_MASKED_EQ, mask, value                                                  \
    }

/* The conditions end with a zeroed one. */
static void add_rule(struct rules *rules, uint32_t action, int number,
                     const struct scmp_arg_cmp *conditions)
{
    unsigned n = 0;
    while (conditions[n].op)
        n++;
    if (number >= 0 && !rules->failure)
        rules->failure = seccomp_rule_add_array(rules->filter, action, number, n, conditions);
}

static void add_common(struct rules *rules)
{
    ARENA(arena);
    struct strs names = strs_split(&arena, harmless, ' ');
    EACH (name, &names)
        RULE(rules, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(*name), ALWAYS);
    for (size_t i = 0; i < COUNT(fcntl_commands); i++)
        ALLOW(rules, fcntl, IS(1, fcntl_commands[i]));
    ALLOW(rules, clone, HAS(0, NEW_NAMESPACES, 0));
    ALLOW(rules, ioctl, HAS(1, IOCTL_OWNER, OF_TERMINALS));
    ALLOW(rules, socketpair, IS(0, AF_UNIX), HAS(1, SOCKET_KIND, SOCK_STREAM));
    ALLOW(rules, socketpair, IS(0, AF_UNIX), HAS(1, SOCKET_KIND, SOCK_SEQPACKET));
    ALLOW(rules, setpriority, IS(0, PRIO_PROCESS), IS(1, 0));
}

/* No compiler needs these. As root it could set the mode and times of the worker's /dev/null. */
static bool is_for_gpu_jobs(const struct call *call)
{
    return call->deed == DEED_SET_MODE || call->deed == DEED_SET_TIMES ||
           call->deed == DEED_MAKE_PIPE;
}

static void add_for_namespaces(struct rules *rules)
{
    for (const struct call *call = calls; call < calls + call_count; call++)
        if (call->deed == DEED_SOCKET)
            ALLOW(rules, socket, IS(0, AF_UNIX));
        else if (!is_for_gpu_jobs(call))
            RULE(rules, SCMP_ACT_ALLOW, call->number, ALWAYS);
    ALLOW(rules, execve, ALWAYS);
    ALLOW(rules, chdir, ALWAYS);
    ALLOW(rules, rt_sigaction, ALWAYS);
}

static void add_for_warden(struct rules *rules, bool uses_gpu)
{
    for (const struct call *call = calls; call < calls + call_count; call++) {
        if (call->deed == DEED_ADJUST) {
            RULE(rules, SCMP_ACT_ALLOW, call->number, IS(0, 0));
            RULE(rules, SCMP_ACT_NOTIFY, call->number, IS_NOT(0, 0));
        } else if (uses_gpu || !is_for_gpu_jobs(call)) {
            /* The driver needs the process id that the kernel knows. */
            bool passes = uses_gpu && call->deed == DEED_TELL_PID;
            RULE(rules, passes ? SCMP_ACT_ALLOW : SCMP_ACT_NOTIFY, call->number, ALWAYS);
        }
    }
    /* The loader does these two, in a handler that a program cannot replace. */
    RULE(rules, SCMP_ACT_TRAP, SCMP_SYS(execve), ALWAYS);
    RULE(rules, SCMP_ACT_TRAP, SCMP_SYS(chdir), ALWAYS);
    ALLOW(rules, execveat, IS(4, AT_EMPTY_PATH));
    ALLOW(rules, rt_sigaction, IS_NOT(0, SIGSYS));
    ALLOW(rules, rt_sigaction, IS(0, SIGSYS), IS(4, LOADER_MARK));
    RULE(rules, SCMP_ACT_ERRNO(0), SCMP_SYS(rt_sigaction), IS(0, SIGSYS), IS_NOT(4, LOADER_MARK));
    if (!uses_gpu)
        return;
    ALLOW(rules, ioctl, HAS(1, IOCTL_OWNER, OF_NVIDIA));
    ALLOW(rules, ioctl, HAS(1, IOCTL_OWNER, OF_NVIDIA_UVM));
    ALLOW(rules, ioctl, HAS(1, IOCTL_OWNER, OF_WSL_GPUS));
}

bool syscall_filter_make(enum filter_use use, struct arena *arena, struct span *program,
                         struct err *err)
{
    VIEW(exported);
    FD(fd, file_in_memory("filter", span_of("")));
    struct rules rules = { must_have(seccomp_init(SCMP_ACT_ERRNO(ENOSYS))), 0 };
    /* A tree loads in a quarter of the time of a list: the kernel tries it on every number. */
    seccomp_attr_set(rules.filter, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    add_common(&rules);
    if (use == FILTER_IN_NAMESPACES)
        add_for_namespaces(&rules);
    else
        add_for_warden(&rules, use == FILTER_WARDED_GPU);
    int failure = rules.failure ?: seccomp_export_bpf(rules.filter, fd);
    seccomp_release(rules.filter);
    if ((errno = -failure) || !view_fd(&exported, fd))
        return err_errno(err, "cannot make a seccomp filter");
    *program = span_copy(arena, exported.bytes);
    return true;
}
