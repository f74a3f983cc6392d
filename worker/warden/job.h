/* job.h: the processes that a warden runs. They share one process group, which none can leave. */
#pragma once
#include "order.h"
#include <sys/types.h>

struct job {
    struct order order;
    pid_t first;  /* also names the group */
    int listener; /* where its system calls arrive */
};

/* Starts the program that `program` holds open. When that process ends, or SIGTERM comes, all the
 * others are killed and reaped, and this process exits with the first one's status.
 * Leaves all signals blocked: the caller lets SIGCHLD and SIGTERM in when it is ready. */
bool job_start(struct job *job, int program, const char *real_dir, struct err *err);
/* `pid` may name a thread. */
bool job_has(const struct job *job, long pid);
