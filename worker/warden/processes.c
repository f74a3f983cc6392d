/* A job's calls that name a process, or ask who it is. */
#include "deeds.h"
#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

/* A compiler that is given no seed makes module ids from its process id. This is the one that it
 * has under bubblewrap. */
enum { FIRST_PID = 2 };

long process_tell_system(struct request *request)
{
    struct utsname names;
    uname(&names);
    strncpy(names.nodename, SANDBOX_HOST_NAME, sizeof names.nodename);
    return request_write(request, request->values[0], &names, sizeof names);
}

long process_tell_pid(struct request *request)
{
    bool is_first = syscall(SYS_tgkill, request->job->first, request->thread, 0) == 0;
    return is_first ? FIRST_PID : ANSWER_BY_KERNEL;
}

long process_signal(struct request *request)
{
    const struct job *job = request->job;
    const uint64_t *values = request->values;
    pid_t target = request->process;
    if (!target || target == -job->first || job_has(job, target))
        return ANSWER_BY_KERNEL;
    if (target != FIRST_PID)
        return -ESRCH;
    return answer_of(syscall(request->call->number, job->first, values[0], values[1]));
}

long process_adjust(struct request *request)
{
    return !request->process || job_has(request->job, request->process) ? ANSWER_BY_KERNEL : -ESRCH;
}
