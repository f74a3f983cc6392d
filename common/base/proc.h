/* proc.h: the one way to start a process. */
#pragma once
#include "base/err.h"
#include "base/text.h"
#include <sys/resource.h>
#include <sys/types.h>

struct proc_limit {
    int resource;
    rlim_t value;
};

/* Zeroed fields inherit from this process. */
struct proc {
    const char *program; /* a path; argv[0] if NULL */
    const char *const *argv;
    const char *const *env;
    const char *dir;
    int in, out, errors; /* descriptors for the standard streams */
    int shared[2];       /* descriptors that stay open in the child under their own numbers */
    bool is_sealed;      /* it inherits no other descriptor */
    bool own_session;    /* so that a kill reaches all that it started */
    int kill_signal; /* for a child that must clean up when its watcher gives up; else SIGKILL */
    const struct proc_limit *limits;
    size_t limit_count;
    pid_t pid;
};

bool proc_start(struct proc *proc, struct err *err);
/* Gives the exit status, or minus the signal that ended it. */
int proc_wait(struct proc *proc);
void proc_kill(const struct proc *proc, int signal);
/* Signals every child that has not been waited for, and lets no new one start. */
void proc_kill_all(int signal);

struct capture {
    bool terminal; /* give the child a terminal as standard error */
    /* Called after new output and at least every 10 ms; false kills the child. */
    bool (*watch)(void *context, const struct proc *proc, struct capture *capture);
    void *context;
    struct buf out, errors;
    int watch_ms; /* in place of those 10 ms, if set */
    int status;   /* as from proc_wait */
};
#define CAPTURE(name) SCOPED(capture_release) struct capture name = { 0 }
void capture_release(struct capture *capture);
/* Starts the process, collects what it prints and waits for it. */
bool proc_capture(struct proc *proc, struct capture *capture, struct err *err);
/* The second half of proc_capture, for a child whose output comes through `out` and `errors`. */
void proc_collect(struct proc *proc, int out, int errors, struct capture *capture);
