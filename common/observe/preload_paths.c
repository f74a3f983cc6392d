/* Part of the client's preloaded library. gcc resolves every place where a system header might be,
 * with one system call for each part of its path. Here each folder is resolved once. */
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FOLDER_CELLS = 4096 };

struct folder {
    char *path, *real;
    int error; /* if `real` is NULL */
};

static const struct folder *resolve_folder(const char *path, size_t length)
{
    static struct folder cells[FOLDER_CELLS];
    size_t hash = 0;
    for (size_t i = 0; i < length; i++)
        hash = hash * 31 + (unsigned char)path[i];
    struct folder *folder = &cells[hash % FOLDER_CELLS];
    if (folder->path && strncmp(folder->path, path, length) == 0 && !folder->path[length])
        return folder;
    free(folder->path);
    free(folder->real);
    folder->path = strndup(path, length);
    folder->real = folder->path ? canonicalize_file_name(folder->path) : NULL;
    folder->error = errno;
    return folder;
}

/* cc1plus has one thread and makes no folder, and no other program is known so well. */
static bool may_remember(const char *path, const char *last)
{
    return *path == '/' && last != path && last[1] && last[1] != '.' &&
           strcmp(program_invocation_short_name, "cc1plus") == 0;
}

static char *resolve(const char *path)
{
    char joined[PATH_MAX], target;
    const char *last = strrchr(path, '/');
    if (!may_remember(path, last))
        return canonicalize_file_name(path);
    const struct folder *folder = resolve_folder(path, (size_t)(last - path));
    if (!folder->real) {
        errno = folder->error;
        return NULL;
    }
    if (!folder->real[1] || snprintf(joined, PATH_MAX, "%s%s", folder->real, last) >= PATH_MAX ||
        readlink(joined, &target, 1) >= 0)
        return canonicalize_file_name(path);
    return errno == EINVAL ? strdup(joined) : NULL;
}

char *realpath(const char *restrict path, char *restrict out)
{
    errno = EINVAL;
    char *real = path ? resolve(path) : NULL;
    if (!real || !out)
        return real;
    bool fits = snprintf(out, PATH_MAX, "%s", real) < PATH_MAX;
    free(real);
    errno = fits ? errno : ENAMETOOLONG;
    return fits ? out : NULL;
}
