/* file.h: whole files, directories and paths. */
#pragma once
#include "base/err.h"
#include "base/text.h"
#include <sys/stat.h>

#define FD(name, value) SCOPED(fd_close) __attribute__((unused)) int name = (value)
void fd_close(int *fd);
bool fd_write(int fd, struct span bytes);
/* Locks one byte until the file is closed or unlocked. False if `wait` is not set and another holds
 * it. Where locks cannot be had, every one is granted: they only save work here. */
bool fd_lock_byte(int fd, off_t byte, bool wait);
void fd_unlock_byte(int fd, off_t byte);
/* Appends all that is left. */
bool fd_read(int fd, struct buf *out);

/* Appends the file's bytes. */
bool file_read(const char *path, struct buf *out, struct err *err);
/* The path holds its old bytes or all the new ones, never a part. The umask applies to `mode`. */
bool file_replace(const char *path, struct span bytes, mode_t mode, struct err *err);
/* As file_replace, for what must outlast a power cut and stay private. */
bool file_save_secret(const char *path, struct span bytes, struct err *err);
bool file_is_regular(const char *path);
/* A descriptor, closed on exec, of a nameless file that holds `bytes`; or -1. */
int file_in_memory(const char *name, struct span bytes);

/* Maps a file of counters that processes share, making it if need be; NULL on failure. */
_Atomic uint64_t *file_map_counters(const char *path, size_t count);

/* A read-only view of a file that nobody truncates. */
struct view {
    struct span bytes;
};
#define VIEW(name) SCOPED(view_release) struct view name = { 0 }
bool view_fd(struct view *view, int fd);
bool view_open(struct view *view, const char *path, struct err *err);
void view_release(struct view *view);

/* Makes the directory and its missing parents. */
bool dir_make(const char *path, mode_t mode, struct err *err);
/* Makes a new private directory inside `parent`; NULL on failure. */
char *dir_make_unique(struct arena *arena, const char *parent, const char *prefix, struct err *err);
/* Calls `visit` for all below `path` but directories. Follows no link. False if some of it cannot
 * be read. */
typedef void dir_visitor(void *context, const char *path, const struct stat *status);
bool dir_walk(const char *path, dir_visitor *visit, void *context);
void dir_remove(const char *path);
/* Sorted; empty if the directory cannot be read. */
struct strs dir_names(struct arena *arena, const char *path);

/* The most links that one path may lead through, as in the kernel. */
enum { MOST_LINKS = 40 };

const char *path_base(const char *path);
char *path_dir(struct arena *arena, const char *path);
/* `path` itself if it is absolute. */
const char *path_join(struct arena *arena, const char *dir, const char *path);
/* With links resolved; NULL if there is no such file. */
char *path_real(struct arena *arena, const char *path);
/* NULL if `path` is no link. */
char *path_link_target(struct arena *arena, const char *path);
bool path_is_within(const char *path, const char *dir);
bool path_is_program(const char *path);
/* The program that a shell would run for `name`, or NULL. `search` is a PATH value. */
const char *path_which(struct arena *arena, const char *name, const char *search);
/* A program installed beside the running one. */
const char *path_sibling(struct arena *arena, const char *name);
/* $TMPDIR, or /tmp. */
const char *path_temporary(void);
