#include "base/file.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

bool fd_write(int fd, struct span bytes)
{
    while (bytes.n) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.at, bytes.n));
        if (written < 0)
            return false;
        bytes.at += written;
        bytes.n -= (size_t)written;
    }
    return true;
}

bool fd_lock_byte(int fd, off_t byte, bool wait)
{
    struct flock range = { .l_type = F_WRLCK, .l_start = byte, .l_len = 1 };
    return fcntl(fd, wait ? F_OFD_SETLKW : F_OFD_SETLK, &range) == 0 ||
           (errno != EAGAIN && errno != EACCES);
}

void fd_unlock_byte(int fd, off_t byte)
{
    fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK, .l_start = byte, .l_len = 1 });
}

bool fd_read(int fd, struct buf *out)
{
    struct stat status;
    buf_reserve(out, fstat(fd, &status) == 0 ? (size_t)status.st_size + 1024 : 0);
    for (;;) {
        char *end = buf_reserve(out, 1024);
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, end, out->room - out->n - 1));
        buf_commit(out, got > 0 ? (size_t)got : 0);
        if (got <= 0)
            return got == 0;
    }
}

bool file_read(const char *path, struct buf *out, struct err *err)
{
    FD(fd, open(path, O_RDONLY | O_CLOEXEC));
    return (fd >= 0 && fd_read(fd, out)) || err_errno(err, "cannot read '%s'", path);
}

/* ext4 answers a rename over a file by writing the new one to disk at once, which costs a third
 * of a cache hit. An exchange is just as atomic, and leaves that for later. */
static bool move_into_place(const char *staged, const char *path)
{
    if (file_is_regular(path) && renameat2(AT_FDCWD, staged, AT_FDCWD, path, RENAME_EXCHANGE) == 0)
        return unlink(staged) == 0;
    return rename(staged, path) == 0;
}

static bool replace(const char *path, struct span bytes, mode_t mode, bool durable, struct err *err)
{
    ARENA(arena);
    unsigned long long tag = 0;
    if (getrandom(&tag, sizeof tag, 0) < 0)
        return err_errno(err, "cannot get random bytes");
    char *staged = arena_printf(&arena, "%s/.rnvcc-%llx", path_dir(&arena, path), tag);
    int fd = open(staged, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    bool written = fd >= 0 && fd_write(fd, bytes) && (!durable || fsync(fd) == 0);
    if (fd >= 0 && close(fd) == 0 && written && move_into_place(staged, path))
        return true;
    err_errno(err, "cannot write '%s'", path);
    unlink(staged);
    return false;
}

bool file_replace(const char *path, struct span bytes, mode_t mode, struct err *err)
{
    return replace(path, bytes, mode, false, err);
}

bool file_save_secret(const char *path, struct span bytes, struct err *err)
{
    return replace(path, bytes, 0600, true, err);
}

bool file_is_regular(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

int file_in_memory(const char *name, struct span bytes)
{
    int fd = memfd_create(name, MFD_CLOEXEC);
    if (fd >= 0 && (!fd_write(fd, bytes) || lseek(fd, 0, SEEK_SET) < 0))
        fd_close(&fd);
    return fd;
}

_Atomic uint64_t *file_map_counters(const char *path, size_t count)
{
    struct stat status;
    size_t size = count * sizeof(uint64_t);
    FD(fd, open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    /* Allocated, not sparse: on a full disk a write to a mapped hole is a signal. */
    if (fd < 0 || fstat(fd, &status) < 0 ||
        ((size_t)status.st_size < size && (errno = posix_fallocate(fd, 0, (off_t)size))))
        return NULL;
    void *counters = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return counters == MAP_FAILED ? NULL : counters;
}

bool view_fd(struct view *view, int fd)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return false;
    size_t size = (size_t)status.st_size;
    const char *at = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : "";
    if (at == MAP_FAILED)
        return false;
    view->bytes = (struct span){ at, size };
    return true;
}

bool view_open(struct view *view, const char *path, struct err *err)
{
    FD(fd, open(path, O_RDONLY | O_CLOEXEC));
    return view_fd(view, fd) || err_errno(err, "cannot read '%s'", path);
}

void view_release(struct view *view)
{
    if (view->bytes.n)
        munmap((void *)view->bytes.at, view->bytes.n);
    *view = (struct view){ 0 };
}

bool dir_make(const char *path, mode_t mode, struct err *err)
{
    ARENA(arena);
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return true;
    if (errno == ENOENT && strchr(path, '/')) {
        if (!dir_make(path_dir(&arena, path), mode, err))
            return false;
        if (mkdir(path, mode) == 0 || errno == EEXIST)
            return true;
    }
    return err_errno(err, "cannot make the folder '%s'", path);
}

char *dir_make_unique(struct arena *arena, const char *parent, const char *prefix, struct err *err)
{
    char *path = arena_printf(arena, "%s/%sXXXXXX", parent, prefix);
    char *real = mkdtemp(path) ? path_real(arena, path) : NULL;
    if (!real)
        err_errno(err, "cannot make a folder in '%s'", parent);
    return real;
}

static FTS *open_walk(const char *path)
{
    return fts_open((char *[]){ (char *)path, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
}

bool dir_walk(const char *path, dir_visitor *visit, void *context)
{
    FTS *walk = open_walk(path);
    bool saw_all = true;
    for (FTSENT *entry; walk && (entry = fts_read(walk));)
        if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL || entry->fts_info == FTS_DEFAULT)
            visit(context, entry->fts_path, entry->fts_statp);
        else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_NS ||
                 entry->fts_info == FTS_ERR)
            saw_all &= entry->fts_errno == ENOENT;
    if (walk)
        fts_close(walk);
    return saw_all;
}

/* No path can name what lies deeper than PATH_MAX, so it is moved up for another round. */
static bool move_up(const FTSENT *entry, const char *top)
{
    ARENA(arena);
    return entry->fts_pathlen > PATH_MAX / 2 && entry->fts_level > 1 &&
           rename(entry->fts_path, arena_printf(&arena, "%s/deep-%llu", top,
                                                (unsigned long long)entry->fts_statp->st_ino)) == 0;
}

void dir_remove(const char *path)
{
    for (bool again = true; again;) {
        FTS *walk = open_walk(path);
        again = false;
        for (FTSENT *entry; walk && (entry = fts_read(walk));) {
            if (entry->fts_info != FTS_D) {
                (entry->fts_info == FTS_DP ? rmdir : unlink)(entry->fts_path);
                continue;
            }
            if ((entry->fts_statp->st_mode & S_IRWXU) != S_IRWXU)
                chmod(entry->fts_path, S_IRWXU);
            if (move_up(entry, path)) {
                fts_set(walk, entry, FTS_SKIP);
                again = true;
            }
        }
        if (walk)
            fts_close(walk);
    }
}

struct strs dir_names(struct arena *arena, const char *path)
{
    struct strs names = { 0 };
    DIR *dir = opendir(path);
    for (struct dirent *entry; dir && (entry = readdir(dir));)
        if (!text_matches(entry->d_name, STRS(".", "..")))
            strs_add(arena, &names, arena_strdup(arena, entry->d_name));
    if (dir)
        closedir(dir);
    strs_sort(&names);
    return names;
}

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_dir(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return arena_strdup(arena, ".");
    return arena_copy(arena, path, slash == path ? 1 : (size_t)(slash - path));
}

const char *path_join(struct arena *arena, const char *dir, const char *path)
{
    if (*path == '/')
        return path;
    return arena_printf(arena, "%s%s%s", dir, text_ends(dir, "/") ? "" : "/", path);
}

char *path_real(struct arena *arena, const char *path)
{
    char real[PATH_MAX];
    return realpath(path, real) ? arena_strdup(arena, real) : NULL;
}

char *path_link_target(struct arena *arena, const char *path)
{
    char target[PATH_MAX];
    ssize_t size = readlink(path, target, sizeof target);
    return size < 0 ? NULL : arena_copy(arena, target, (size_t)size);
}

bool path_is_within(const char *path, const char *dir)
{
    size_t n = strlen(dir);
    return text_starts(path, dir) && (!path[n] || path[n] == '/' || text_is(dir, "/"));
}

bool path_is_program(const char *path)
{
    return access(path, X_OK) == 0 && file_is_regular(path);
}

const char *path_which(struct arena *arena, const char *name, const char *search)
{
    if (strchr(name, '/'))
        return path_is_program(name) ? name : NULL;
    struct strs dirs = strs_split(arena, search ? search : "/usr/bin:/bin", ':');
    EACH (dir, &dirs) {
        const char *path = path_join(arena, **dir ? *dir : ".", name);
        if (path_is_program(path))
            return path;
    }
    return NULL;
}

const char *path_sibling(struct arena *arena, const char *name)
{
    const char *self = path_link_target(arena, "/proc/self/exe");
    return self ? path_join(arena, path_dir(arena, self), name) : name;
}

const char *path_temporary(void)
{
    const char *dir = getenv("TMPDIR");
    return dir && *dir ? dir : "/tmp";
}
