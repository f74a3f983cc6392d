#include "place.h"
#include "../loader/loader.h"
#include "base/file.h"
#include "base/map.h"
#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int join(char into[PATH_MAX], const char *start, const char *end)
{
    size_t n = strlen(start), more = strlen(end);
    if (n + more >= PATH_MAX)
        return -ENAMETOOLONG;
    memmove(into + n, end, more + 1);
    memmove(into, start, n); // NOLINT(bugprone-not-null-terminated-result)
    return 0;
}

static bool is_in_proc(const struct place *place)
{
    return place->mount && place->mount->kind == MOUNT_PROCESSES;
}

static bool is_like(const struct place *place, const char *pattern)
{
    return is_in_proc(place) && fnmatch(pattern, place->real, FNM_PATHNAME) == 0;
}

/* Other processes, and the worker's connections. */
static bool is_hidden(const struct job *job, const struct place *place)
{
    if (!is_like(place, "/proc/*"))
        return is_like(place, "/proc/[0-9]*/net") || is_like(place, "/proc/*/task/*/net");
    const char *name = path_base(place->real);
    return isdigit((unsigned char)*name) && !job_has(job, strtol(name, NULL, 10));
}

/* Fills in the rest of a place from its path. A later mount hides an earlier one. */
static int locate(const struct job *job, struct place *place)
{
    place->mount = NULL;
    EACH (mount, &job->order.mounts)
        if (path_is_within(place->path, mount->path))
            place->mount = mount;
    if (!place->mount)
        return join(place->real, job->order.root, place->path);
    int failure = join(place->real, is_in_proc(place) ? "/proc" : place->mount->source,
                       place->path + strlen(place->mount->path));
    return !failure && is_hidden(job, place) ? -ENOENT : failure;
}

static int read_link(const char *link, char target[PATH_MAX])
{
    ssize_t size = readlink(link, target, PATH_MAX - 1);
    target[size < 0 ? 0 : size] = '\0';
    return size < 0 ? -errno : 0;
}

/* Turns a path of the worker's into the job's. */
static int translate(const struct job *job, char path[PATH_MAX])
{
    const char *root = job->order.root;
    if (path_is_within(path, root))
        return join(path, "", path[strlen(root)] ? path + strlen(root) : "/");
    EACH (mount, &job->order.mounts) {
        const char *source = mount->kind == MOUNT_PROCESSES ? "/proc" : mount->source;
        if (path_is_within(path, source))
            return join(path, mount->path, path + strlen(source));
    }
    return -ENOENT;
}

int place_name_open_file(const struct job *job, const char *link, char path[PATH_MAX])
{
    return read_link(link, path) ? -EBADF : translate(job, path);
}

static long process_of(pid_t thread)
{
    ARENA(arena);
    BUF(status);
    struct err ignored;
    file_read(arena_printf(&arena, "/proc/%d/status", thread), &status, &ignored);
    const char *line = strstr(buf_span(&status).at, "\nTgid:");
    return line ? strtol(line + strlen("\nTgid:"), NULL, 10) : thread;
}

static int read_link_in_proc(const struct job *job, pid_t thread, const struct place *place,
                             char target[PATH_MAX], bool *is_nameless)
{
    ARENA(arena);
    const char *link = place->real;
    if (text_is(link, "/proc/self"))
        return join(target, "", arena_printf(&arena, "%ld", process_of(thread)));
    if (text_is(link, "/proc/thread-self"))
        return join(target, "", arena_printf(&arena, "%ld/task/%d", process_of(thread), thread));
    if (is_like(place, "/proc/*/exe") || is_like(place, "/proc/*/task/*/exe"))
        link = arena_printf(&arena, "%s/fd/%d", path_dir(&arena, link), LOADER_PROGRAM_FD);
    int failure = read_link(link, target);
    bool has_name = !failure && !translate(job, target) && !text_ends(target, " (deleted)");
    *is_nameless = !failure && !has_name &&
                   text_matches(path_base(path_dir(&arena, place->real)), STRS("fd", "ns"));
    return failure;
}

int place_read_link(const struct job *job, pid_t thread, const struct place *place,
                    char target[PATH_MAX])
{
    bool is_nameless;
    return is_in_proc(place) ? read_link_in_proc(job, thread, place, target, &is_nameless)
                             : read_link(place->real, target);
}

static void go_up(char *path)
{
    char *slash = strrchr(path, '/');
    *(slash ? slash : path) = '\0';
}

static int go_down(char *path, const char *name, size_t size)
{
    size_t n = strlen(path);
    if (n + 1 + size >= PATH_MAX)
        return -ENAMETOOLONG;
    path[n] = '/';
    memcpy(path + n + 1, name, size);
    path[n + 1 + size] = '\0';
    return 0;
}

struct walk {
    const struct job *job;
    pid_t thread;
    struct place *place;
    char ahead[PATH_MAX];
    const char *rest; /* in `ahead` */
    int links;
};

static int follow_link(struct walk *walk)
{
    char target[PATH_MAX];
    struct place *place = walk->place;
    int failure = is_in_proc(place) ? read_link_in_proc(walk->job, walk->thread, place, target,
                                                        &place->is_nameless)
                                    : read_link(place->real, target);
    if (failure || place->is_nameless)
        return failure ? failure : *walk->rest ? -ENOTDIR : 0;
    if (++walk->links > MOST_LINKS)
        return -ELOOP;
    if (*target == '/')
        *place->path = '\0';
    go_up(place->path);
    failure = join(walk->ahead, target, walk->rest);
    walk->rest = walk->ahead;
    return failure;
}

/* Folders that the job cannot change. Most of its look-ups pass through the same few. */
static struct arena fixed_arena;
static struct map fixed_dirs;

static int take_step(struct walk *walk, bool follow)
{
    struct place *place = walk->place;
    struct stat status;
    const char *name = walk->rest + strspn(walk->rest, "/");
    size_t size = strcspn(name, "/");
    walk->rest = name + size;
    if (size <= 2 && strncmp(name, "..", size) == 0) {
        if (size == 2)
            go_up(place->path);
        return 0;
    }
    int failure = go_down(place->path, name, size) ?: locate(walk->job, place);
    if (failure || (!*walk->rest && !follow) || map_get(&fixed_dirs, span_of(place->path)))
        return failure;
    if (lstat(place->real, &status) < 0)
        return errno == ENOENT && !walk->rest[strspn(walk->rest, "/")] ? 0 : -errno;
    if (S_ISLNK(status.st_mode))
        return follow_link(walk);
    if (S_ISDIR(status.st_mode) && !is_in_proc(place) && !place_is_replaceable(walk->job, place))
        map_mark(&fixed_arena, &fixed_dirs, span_of(place->path));
    return *walk->rest && !S_ISDIR(status.st_mode) ? -ENOTDIR : 0;
}

int place_find(const struct job *job, pid_t thread, const char *path, bool follow,
               struct place *place)
{
    struct walk walk;
    walk.job = job;
    walk.thread = thread;
    walk.place = place;
    walk.rest = walk.ahead;
    walk.links = 0;
    *place->path = '\0';
    place->is_nameless = false;
    int failure = join(walk.ahead, "", path);
    while (!failure && *walk.rest)
        failure = take_step(&walk, follow);
    if (!*place->path)
        join(place->path, "", "/");
    return failure ? failure : locate(job, place);
}

static bool is_beneath_writable(const struct job *job, const struct place *place, bool strictly)
{
    EACH (dir, &job->order.writable)
        if (!place->mount && path_is_within(place->path, *dir) &&
            !(strictly && text_is(place->path, *dir)))
            return true;
    return false;
}

bool place_is_writable(const struct job *job, const struct place *place)
{
    return is_beneath_writable(job, place, false);
}

bool place_is_replaceable(const struct job *job, const struct place *place)
{
    return is_beneath_writable(job, place, true);
}
