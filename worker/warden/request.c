#include "request.h"
#include "base/file.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Since Linux 6.6: the job and the warden hand one processor back and forth. */
#define SET_LISTENER_FLAGS SECCOMP_IOW(4, __u64)
enum { WAKE_IN_TURN = 1, USUAL_PATH = 256 };

long answer_of(long result)
{
    return result < 0 ? -errno : result;
}

/* Through /proc, because containers may refuse process_vm_readv. */
static int memory_of(struct request *request)
{
    char path[32];
    if (request->memory >= 0)
        return request->memory;
    snprintf(path, sizeof path, "/proc/%d/mem", request->thread);
    return request->memory = open(path, O_RDWR | O_CLOEXEC);
}

int request_read(struct request *request, uint64_t address, void *into, size_t size)
{
    return pread(memory_of(request), into, size, (off_t)address) == (ssize_t)size ? 0 : -EFAULT;
}

int request_read_text(struct request *request, uint64_t address, char text[PATH_MAX])
{
    for (size_t n = 0; n < PATH_MAX;) {
        ssize_t got = pread(memory_of(request), text + n, n ? PATH_MAX - n : USUAL_PATH,
                            (off_t)(address + n));
        if (got <= 0)
            return -EFAULT;
        if (memchr(text + n, '\0', (size_t)got))
            return 0;
        n += (size_t)got;
    }
    return -ENAMETOOLONG;
}

int request_write(struct request *request, uint64_t address, const void *bytes, size_t size)
{
    /* A thread that a signal has taken out of its call may be using the memory for other things. */
    if (ioctl(request->job->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &request->id) < 0)
        return -EINTR;
    return pwrite(memory_of(request), bytes, size, (off_t)address) == (ssize_t)size ? 0 : -EFAULT;
}

const char *request_link(const struct request *request, int fd, char link[PATH_MAX])
{
    snprintf(link, PATH_MAX, fd == AT_FDCWD ? "/proc/%d/cwd" : "/proc/%d/fd/%d", request->thread,
             fd);
    return link;
}

int request_find(struct request *request, int dir, const char *path, struct place *place)
{
    ARENA(arena);
    char link[PATH_MAX], start[PATH_MAX];
    if (*path != '/') {
        int failure = place_name_open_file(request->job, request_link(request, dir, link), start);
        if (failure)
            return failure;
        path = *path ? path_join(&arena, start, path) : start;
    }
    return place_find(request->job, request->thread, path, !(request->flags & AT_SYMLINK_NOFOLLOW),
                      place);
}

long request_give(struct request *request, int fd, bool closes_on_exec)
{
    struct seccomp_notif_addfd gift = { request->id, SECCOMP_ADDFD_FLAG_SEND, (uint32_t)fd,
                                        .newfd_flags = closes_on_exec ? O_CLOEXEC : 0 };
    return fd < 0 || ioctl(request->job->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift) < 0
               ? -errno
               : ANSWER_SENT;
}

static void sort_arguments(struct request *request, const __u64 *argument)
{
    struct named *file = request->files;
    uint64_t *value = request->values;
    request->flags = request->call->flags;
    for (const char *letter = request->call->arguments; *letter; letter++, argument++) {
        if (*letter == 'd' || *letter == 'o')
            file->dir = (int)*argument;
        else if (*letter == 'p')
            file++->path = *argument;
        else if (*letter == 'i')
            request->process = (pid_t)*argument;
        else if (*letter == 'f')
            request->flags |= (int)*argument;
        else
            *value++ = *argument;
    }
}

void request_answer(const struct request *request, long answer)
{
    struct seccomp_notif_resp reply = { .id = request->id };
    if (answer == ANSWER_BY_KERNEL)
        reply.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (answer < 0)
        reply.error = (int)answer;
    else
        reply.val = answer;
    if (answer != ANSWER_SENT)
        ioctl(request->job->listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

/* While the last process is being torn down the listener fails at once, and only SIGCHLD is left.
 */
static void await_call(const struct job *job)
{
    struct pollfd listener = { job->listener, POLLIN, 0 };
    if (poll(&listener, 1, -1) > 0 && listener.revents & POLLHUP)
        pause();
}

void requests_serve(const struct job *job, request_handler *const handlers[DEEDS])
{
    ioctl(job->listener, SET_LISTENER_FLAGS, (unsigned long)WAKE_IN_TURN);
    for (;;) {
        struct seccomp_notif notice = { 0 };
        if (ioctl(job->listener, SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0) {
            await_call(job);
            continue;
        }
        /* The filter sends only the calls of this table. */
        const struct call *call = calls;
        while (call->number != notice.data.nr)
            call++;
        struct request request = {
            job,       call,
            notice.id, (pid_t)notice.pid,
            -1,        .files = { { .dir = AT_FDCWD }, { .dir = AT_FDCWD } }
        };
        sort_arguments(&request, notice.data.args);
        request_answer(&request, handlers[call->deed](&request));
        fd_close(&request.memory);
    }
}
