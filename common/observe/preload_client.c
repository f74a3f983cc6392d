/* Loaded into the tools that run on the client, where it does two things.
 * It logs what they look at, since no compiler reports a look-up that failed.
 * It lays a directory over the file system, since a client may have no mount namespaces. */
#undef _FORTIFY_SOURCE
#include "observe/sighting.h"
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* The definition that this library hides. */
#define NEXT(name)                                                                                 \
    __extension__({                                                                                \
        static __typeof__(&(name)) next;                                                           \
        next ? next : (next = (__typeof__(&(name)))dlsym(RTLD_NEXT, #name));                       \
    })

static struct sighting_log *shared_log;
static const char *overlay;

static void note_version(enum sighting_kind kind, const char *subject, uint64_t version)
{
    if (!shared_log || !subject)
        return;
    size_t length = strlen(subject) + 1, size = (sizeof(struct sighting) + length + 7) & ~7UL;
    uint64_t end = atomic_fetch_add(&shared_log->used, size) + size;
    if (end > SIGHTING_LOG_SIZE - sizeof *shared_log)
        return;
    struct sighting *sighting = (void *)(shared_log->sightings + end - size);
    *sighting = (struct sighting){ kind, (uint32_t)size, version };
    memcpy(sighting + 1, subject, length);
}

static void note(enum sighting_kind kind, const char *subject)
{
    note_version(kind, subject, 0);
}

static void note_look(int dir, const char *path, bool found)
{
    if (!shared_log || !*path)
        return;
    if (dir != AT_FDCWD && *path != '/')
        note(SAW_UNTRACEABLE, path);
    else
        note(!found && (errno == ENOENT || errno == ENOTDIR) ? SAW_ABSENT : SAW_PRESENT, path);
}

static void note_open(int dir, const char *path, int fd, bool writes)
{
    struct stat status;
    if (!shared_log)
        return;
    if (writes)
        note(SAW_WRITE, path);
    else if (fd >= 0 && (dir == AT_FDCWD || *path == '/') && syscall(SYS_fstat, fd, &status) == 0)
        note_version(SAW_READ, path, sighting_version(&status));
    else
        note_look(dir, path, fd >= 0);
}

static int note_library(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size, (void)context;
    if (strchr(library->dlpi_name, '/'))
        note(SAW_LIBRARY, library->dlpi_name);
    return 0;
}

char *getenv(const char *name)
{
    size_t n = strlen(name);
    note(SAW_VARIABLE, name);
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, name, n) == 0 && (*entry)[n] == '=')
            return *entry + n + 1;
    return NULL;
}

/* Not through getenv: a shell has its own, which is not ready yet. */
static const char *own_variable(const char *prefix)
{
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, prefix, strlen(prefix)) == 0)
            return *entry + strlen(prefix);
    return NULL;
}

__attribute__((constructor)) static void begin(void)
{
    char program[PATH_MAX] = "";
    const char *path = own_variable(SIGHTING_LOG_VARIABLE "=");
    int fd = path ? (int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR) : -1;
    overlay = own_variable(OVERLAY_VARIABLE "=");
    if (fd < 0)
        return;
    void *mapped = mmap(NULL, SIGHTING_LOG_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    shared_log = mapped == MAP_FAILED ? NULL : mapped;
    note(readlink("/proc/self/exe", program, sizeof program - 1) > 0 ? SAW_PROCESS
                                                                     : SAW_UNTRACEABLE,
         program);
    dl_iterate_phdr(note_library, NULL);
}

__attribute__((destructor)) static void note_late_libraries(void)
{
    if (shared_log)
        dl_iterate_phdr(note_library, NULL);
}

static bool exists(const char *path)
{
    struct stat status;
    return syscall(SYS_newfstatat, AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool is_in_overlay(const char *path)
{
    size_t n = strlen(overlay);
    return strncmp(path, overlay, n) == 0 && (path[n] == '/' || !path[n]);
}

/* For a run from inside the overlay there is nothing else, as in a worker's sandbox: a file that
 * its stage does not name must not reach the result. Any other run sees the overlay's files first.
 */
static const char *shown(const char *path, char buffer[PATH_MAX])
{
    char dir[PATH_MAX] = "";
    if (!overlay || !*path || is_in_overlay(path) || strncmp(path, "/dev/", 5) == 0)
        return path;
    int saved = errno;
    bool inside = syscall(SYS_getcwd, dir, sizeof dir) > 0 && is_in_overlay(dir);
    bool hidden =
        !(inside && *path != '/') &&
        snprintf(buffer, PATH_MAX, "%s%s/%s", overlay, *path == '/' ? "" : dir, path) < PATH_MAX &&
        (inside || exists(buffer));
    errno = saved;
    return hidden ? buffer : path;
}
/* Clearing the buffer would cost more than the call, so it exists only under an overlay. */
#define PLACE(path) (overlay ? shown(path, (char[PATH_MAX]){ 0 }) : (path))

char *getcwd(char *buffer, size_t size)
{
    char *dir = NEXT(getcwd)(buffer, size);
    if (dir && overlay && is_in_overlay(dir)) {
        const char *rest = dir[strlen(overlay)] ? dir + strlen(overlay) : "/";
        memmove(dir, rest, strlen(rest) + 1);
    }
    return dir;
}

static int open_at(int dir, const char *path, int flags, va_list rest)
{
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    int fd = (int)syscall(SYS_openat, dir, dir == AT_FDCWD ? PLACE(path) : path, flags, mode);
    note_open(dir, path, fd, (flags & O_ACCMODE) != O_RDONLY);
    return fd;
}

#define HOOK_OPEN(name, dir, ...)                                                                  \
    int name(__VA_ARGS__, int flags, ...)                                                          \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, flags);                                                                     \
        int fd = open_at(dir, path, flags, rest);                                                  \
        va_end(rest);                                                                              \
        return fd;                                                                                 \
    }
HOOK_OPEN(open, AT_FDCWD, const char *path)
HOOK_OPEN(open64, AT_FDCWD, const char *path)
HOOK_OPEN(__open_2, AT_FDCWD, const char *path)
HOOK_OPEN(__open64_2, AT_FDCWD, const char *path)
HOOK_OPEN(openat, dir, int dir, const char *path)
HOOK_OPEN(openat64, dir, int dir, const char *path)

#define HOOK_FOPEN(name)                                                                           \
    FILE *name(const char *path, const char *mode)                                                 \
    {                                                                                              \
        FILE *file = NEXT(name)(PLACE(path), mode);                                                \
        note_open(AT_FDCWD, path, file ? fileno(file) : -1, strpbrk(mode, "wa+"));                 \
        return file;                                                                               \
    }
HOOK_FOPEN(fopen)
HOOK_FOPEN(fopen64)

static int stat_at(int dir, const char *path, void *status, int flags)
{
    int failed =
        (int)syscall(SYS_newfstatat, dir, dir == AT_FDCWD ? PLACE(path) : path, status, flags);
    note_look(dir, path, !failed);
    return failed;
}

#define HOOK_STAT(name, old_name, type, flags)                                                     \
    int name(const char *path, struct type *status)                                                \
    {                                                                                              \
        return stat_at(AT_FDCWD, path, status, flags);                                             \
    }                                                                                              \
    int old_name(int layout, const char *path, struct type *status)                                \
    {                                                                                              \
        (void)layout;                                                                              \
        return stat_at(AT_FDCWD, path, status, flags);                                             \
    }
HOOK_STAT(stat, __xstat, stat, 0)
HOOK_STAT(stat64, __xstat64, stat64, 0)
HOOK_STAT(lstat, __lxstat, stat, AT_SYMLINK_NOFOLLOW)
HOOK_STAT(lstat64, __lxstat64, stat64, AT_SYMLINK_NOFOLLOW)

int fstatat(int dir, const char *path, struct stat *status, int flags)
{
    return stat_at(dir, path, status, flags);
}

int fstatat64(int dir, const char *path, struct stat64 *status, int flags)
{
    return stat_at(dir, path, status, flags);
}

int faccessat(int dir, const char *path, int mode, int flags)
{
    int failed = NEXT(faccessat)(dir, dir == AT_FDCWD ? PLACE(path) : path, mode, flags);
    note_look(dir, path, !failed);
    return failed;
}

int access(const char *path, int mode)
{
    return faccessat(AT_FDCWD, path, mode, 0);
}

DIR *opendir(const char *path)
{
    DIR *dir = NEXT(opendir)(path);
    note(dir ? SAW_LISTING : SAW_ABSENT, path);
    return dir;
}

int chdir(const char *path)
{
    note(SAW_UNTRACEABLE, path);
    return NEXT(chdir)(path);
}

/* A link within the overlay claims a name whether or not its file exists, so it stays. */
int unlink(const char *path)
{
    char buffer[PATH_MAX], target[PATH_MAX] = "";
    const char *place = shown(path, buffer);
    bool is_claim =
        place != path && readlink(place, target, sizeof target - 1) > 0 && is_in_overlay(target);
    return NEXT(unlink)(is_claim ? target : place);
}

int rename(const char *from, const char *to)
{
    note(SAW_WRITE, to);
    return NEXT(rename)(PLACE(from), PLACE(to));
}

int execvp(const char *name, char *const argv[])
{
    note(SAW_SEARCH, name);
    return NEXT(execvp)(name, argv);
}

int posix_spawnp(pid_t *pid, const char *name, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const argv[], char *const env[])
{
    note(SAW_SEARCH, name);
    return NEXT(posix_spawnp)(pid, name, actions, attributes, argv, env);
}

/* Compilers read the clock for many reasons, but ask for local time only to print it. */
struct tm *localtime(const time_t *time)
{
    note(SAW_CLOCK, "");
    return NEXT(localtime)(time);
}

struct tm *localtime_r(const time_t *time, struct tm *parts)
{
    note(SAW_CLOCK, "");
    return NEXT(localtime_r)(time, parts);
}
