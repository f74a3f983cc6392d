/* A job's calls on files, done in its stead. Its read-only files are hard links into the store,
 * and Landlock guards neither modes nor times, nor sizes before Linux 6.2: that falls to us. */
#include "base/file.h"
#include "base/thread.h"
#include "deeds.h"
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statfs.h>
#include <unistd.h>

static int read_path(struct request *request, size_t which, char path[PATH_MAX])
{
    bool names_open_file = request->call->arguments[0] == 'o' ||
                           (request->call->deed == DEED_SET_TIMES && !request->files[which].path);
    *path = '\0';
    if (names_open_file)
        return 0;
    return request_read_text(request, request->files[which].path, path)
               ?: (*path || request->flags & AT_EMPTY_PATH ? 0 : -ENOENT);
}

static int find(struct request *request, size_t which, struct place *place)
{
    char path[PATH_MAX];
    return read_path(request, which, path)
               ?: request_find(request, request->files[which].dir, path, place);
}

static int find_to_change(struct request *request, struct place *place)
{
    struct stat status;
    int failure = find(request, 0, place);
    if (failure || place_is_writable(request->job, place))
        return failure;
    return lstat(place->real, &status) < 0 ? -errno : -EROFS;
}

static int find_to_replace(struct request *request, size_t which, struct place *place)
{
    return find(request, which, place) ?: (place_is_replaceable(request->job, place) ? 0 : -EROFS);
}

static int find_to_make(struct request *request, struct place *place)
{
    struct stat status;
    int failure = find_to_replace(request, 0, place);
    return failure == -EROFS && lstat(place->real, &status) == 0 ? -EEXIST : failure;
}

/* NVIDIA's driver names its threads through /proc, and gives up if it cannot. */
static bool takes_writes(const struct place *place)
{
    return place->is_nameless || (place->mount && place->mount->kind == MOUNT_DEVICE) ||
           (place->mount && place->mount->kind == MOUNT_PROCESSES &&
            fnmatch("/proc/*/task/*/comm", place->real, FNM_PATHNAME) == 0);
}

static bool is_of_proc(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) < 0 || system.f_type == PROC_SUPER_MAGIC;
}

struct pipe_opening {
    struct request request;
    int pipe, flags;
};

static void *open_pipe(void *context)
{
    char link[32];
    struct pipe_opening *opening = context;
    snprintf(link, sizeof link, "/proc/self/fd/%d", opening->pipe);
    FD(fd, open(link, opening->flags & (O_ACCMODE | O_NONBLOCK)));
    request_answer(&opening->request,
                   request_give(&opening->request, fd, opening->flags & O_CLOEXEC));
    close(opening->pipe);
    free(opening);
    return NULL;
}

/* Opening a named pipe waits for its other end, and that needs our answer too. */
static long open_pipe_aside(const struct request *request, const struct place *place, int flags)
{
    sigset_t all, before;
    int pipe = open(place->real, O_PATH | O_NOFOLLOW);
    if (pipe < 0)
        return -errno;
    struct pipe_opening *opening = must_have(malloc(sizeof *opening));
    *opening = (struct pipe_opening){ *request, pipe, flags };
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    thread_detach(open_pipe, opening);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return ANSWER_SENT;
}

static long open_as(struct request *request, int flags, mode_t mode)
{
    struct place place;
    struct stat status;
    /* A descriptor that is only a path cannot be handed over. */
    if (flags & O_PATH)
        flags &= O_CLOEXEC | O_DIRECTORY | O_NOFOLLOW;
    if (flags & O_NOFOLLOW || (flags & O_CREAT && flags & O_EXCL))
        request->flags |= AT_SYMLINK_NOFOLLOW;
    int failure = find(request, 0, &place);
    if (failure)
        return failure;
    if (!place_is_writable(request->job, &place)) {
        bool writes = flags & O_ACCMODE || flags & O_TRUNC;
        if ((writes || flags & O_CREAT) && lstat(place.real, &status) < 0)
            return flags & O_CREAT ? -EROFS : -errno;
        if (writes && !takes_writes(&place))
            return -EROFS;
        flags &= ~O_TRUNC;
    } else if (!(flags & (O_EXCL | O_DIRECTORY)) && lstat(place.real, &status) == 0 &&
               S_ISFIFO(status.st_mode)) {
        return open_pipe_aside(request, &place, flags);
    }
    FD(fd, open(place.real, flags | O_NOCTTY | (place.is_nameless ? 0 : O_NOFOLLOW),
                mode & ACCESSPERMS));
    /* Another thread may have changed what the link leads to. Landlock guards all but /proc. */
    if (place.is_nameless && fd >= 0 && is_of_proc(fd))
        return -EACCES;
    return request_give(request, fd, flags & O_CLOEXEC);
}

long file_open(struct request *request)
{
    return open_as(request, (int)request->values[0], (mode_t)request->values[1]);
}

long file_create(struct request *request)
{
    return open_as(request, O_WRONLY | O_CREAT | O_TRUNC, (mode_t)request->values[0]);
}

long file_stat(struct request *request)
{
    char path[PATH_MAX];
    struct place place;
    struct stat status;
    int dir = request->files[0].dir;
    long failure = read_path(request, 0, path);
    if (!failure && !*path)
        failure = stat(request_link(request, dir, path), &status) < 0 ? -EBADF : 0;
    else if (!failure && !(failure = request_find(request, dir, path, &place)))
        failure = answer_of((place.is_nameless ? stat : lstat)(place.real, &status));
    return failure ?: request_write(request, request->values[0], &status, sizeof status);
}

long file_stat_system(struct request *request)
{
    struct place place;
    struct statfs status;
    return find(request, 0, &place)
               ?: answer_of(statfs(place.real, &status))
               ?: request_write(request, request->values[0], &status, sizeof status);
}

long file_access(struct request *request)
{
    struct place place;
    int mode = (int)request->values[0];
    long failure = find(request, 0, &place)
                       ?: answer_of(faccessat(AT_FDCWD, place.real, mode, AT_SYMLINK_NOFOLLOW));
    bool is_refused = !failure && mode & W_OK && !place_is_writable(request->job, &place) &&
                      !takes_writes(&place);
    return is_refused ? -EROFS : failure;
}

long file_read_link(struct request *request)
{
    char target[PATH_MAX];
    struct place place;
    int room = (int)request->values[1];
    int failure = room <= 0 ? -EINVAL : find(request, 0, &place);
    if (failure || (failure = place_read_link(request->job, request->thread, &place, target)))
        return failure;
    size_t size = strnlen(target, (size_t)room);
    return request_write(request, request->values[0], target, size) ?: (long)size;
}

long file_make_dir(struct request *request)
{
    struct place place;
    return find_to_make(request, &place)
               ?: answer_of(mkdir(place.real, (mode_t)request->values[0] & ACCESSPERMS));
}

long file_make_link(struct request *request)
{
    char target[PATH_MAX];
    struct place place;
    return request_read_text(request, request->values[0], target)
               ?: find_to_make(request, &place) ?: answer_of(symlink(target, place.real));
}

/* NVIDIA's sanitizer talks to the program through these. */
long file_make_pipe(struct request *request)
{
    struct place place;
    mode_t mode = (mode_t)request->values[0];
    return !S_ISFIFO(mode) ? -EPERM : find_to_make(request, &place) ?: answer_of(mkfifo(place.real, mode & ACCESSPERMS));
}

long file_remove(struct request *request)
{
    struct place place;
    return find_to_replace(request, 0, &place)
               ?: answer_of(unlinkat(AT_FDCWD, place.real, request->flags & AT_REMOVEDIR));
}

long file_rename(struct request *request)
{
    struct place from, to;
    unsigned how = (unsigned)request->values[0];
    if (how & ~(RENAME_NOREPLACE | RENAME_EXCHANGE))
        return -EINVAL;
    return find_to_replace(request, 0, &from)
               ?: find_to_replace(request, 1, &to)
               ?: answer_of(renameat2(AT_FDCWD, from.real, AT_FDCWD, to.real, how));
}

long file_hard_link(struct request *request)
{
    struct place from, to;
    return find_to_replace(request, 0, &from)
               ?: find_to_replace(request, 1, &to) ?: answer_of(link(from.real, to.real));
}

long file_set_mode(struct request *request)
{
    struct place place;
    return find_to_change(request, &place)
               ?: answer_of(chmod(place.real, (mode_t)request->values[0] & ACCESSPERMS));
}

long file_set_times(struct request *request)
{
    struct place place;
    struct timespec times[2] = { { 0, UTIME_NOW }, { 0, UTIME_NOW } };
    uint64_t given = request->values[0];
    return (given ? request_read(request, given, times, sizeof times) : 0)
               ?: find_to_change(request, &place)
               ?: answer_of(utimensat(AT_FDCWD, place.real, times, AT_SYMLINK_NOFOLLOW));
}

long file_truncate(struct request *request)
{
    struct place place;
    return find_to_change(request, &place)
               ?: answer_of(truncate(place.real, (off_t)request->values[0]));
}

long file_tell_dir(struct request *request)
{
    char link[PATH_MAX], dir[PATH_MAX];
    int failure = place_name_open_file(request->job, request_link(request, AT_FDCWD, link), dir);
    size_t size = strlen(dir) + 1;
    if (failure || size > request->values[1])
        return failure ?: -ERANGE;
    return request_write(request, request->values[0], dir, size) ?: (long)size;
}
