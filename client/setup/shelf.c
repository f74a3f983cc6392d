#include "setup/shelf.h"
#include "base/file.h"
#include "home/settings.h"
#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define LIBRARIES_FILE ".rnvcc-libraries"

bool shelf_is_name(const char *name)
{
    return isdigit((unsigned char)*name) && !name[strspn(name, ".0123456789")] && strlen(name) < 20;
}

static int by_version(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

struct strs shelf_names(const struct shelf *shelf)
{
    struct strs all = dir_names(shelf->arena, shelf->dir), names = { 0 };
    EACH (name, &all)
        if (shelf_is_name(*name))
            strs_add(shelf->arena, &names, *name);
    if (names.n)
        qsort(names.at, names.n, sizeof *names.at, by_version);
    return names;
}

static const char *place(const struct shelf *shelf, const char *name)
{
    return path_join(shelf->arena, shelf->dir, name);
}

/* Holds the files that have come so far, the new tree and the old one. */
static const char *work_dir(const struct shelf *shelf, const char *name)
{
    return arena_printf(shelf->arena, "%s/.%s.partial", shelf->dir, name);
}

struct strs shelf_libraries(const struct shelf *shelf, const char *name)
{
    BUF(text);
    struct err ignored;
    file_read(path_join(shelf->arena, place(shelf, name), LIBRARIES_FILE), &text, &ignored);
    return text.n ? strs_split(shelf->arena, text.at, '\n') : (struct strs){ 0 };
}

const char *shelf_current(const struct shelf *shelf)
{
    return path_link_target(shelf->arena, place(shelf, CURRENT_TOOLKIT));
}

static int lock(const struct shelf *shelf)
{
    if (!dir_make(shelf->dir, 0700, shelf->err))
        return -1;
    int fd = open(place(shelf, ".lock"), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0) {
        err_errno(shelf->err, "cannot write in '%s'", shelf->dir);
    } else if (!fd_lock_byte(fd, 0, false)) {
        fputs("Waiting for another 'rnvcc toolchain' to finish.\n", stderr);
        fd_lock_byte(fd, 0, true);
    }
    return fd;
}

static bool move(const char *from, const char *to, struct err *err)
{
    return rename(from, to) == 0 || err_errno(err, "cannot move '%s' to '%s'", from, to);
}

static bool make_link(const char *target, const char *path, struct err *err)
{
    return symlink(target, path) == 0 || err_errno(err, "cannot make the link '%s'", path);
}

static const char *relative_target(struct arena *arena, const struct listed_file *link)
{
    const char *path = link->path, *target = link->target;
    for (size_t n; path[n = strcspn(path, "/")] && strncmp(path, target, n + 1) == 0;) {
        path += n + 1;
        target += n + 1;
    }
    for (; (path = strchr(path, '/')); path++)
        target = arena_printf(arena, "../%s", target);
    return target;
}

/* Links come after every folder and file, so nothing is written through one, even on a file system
 * that takes two spellings for one name. */
static bool build_tree(const struct download *download, const char *tree, struct err *err)
{
    ARENA(arena);
    dir_remove(tree);
    EACH (file, &download->listing.files) {
        const char *path = path_join(&arena, tree, file->path);
        if (!dir_make(path_dir(&arena, path), 0777, err) ||
            (file->kind != LISTED_LINK && !move(download_path(download, &arena, file), path, err)))
            return false;
    }
    if (!file_replace(path_join(&arena, tree, LIBRARIES_FILE),
                      span_of(strs_join(&arena, &download->listing.libraries, "\n")), 0666, err))
        return false;
    EACH (file, &download->listing.files)
        if (file->kind == LISTED_LINK &&
            !make_link(relative_target(&arena, file), path_join(&arena, tree, file->path), err))
            return false;
    return true;
}

/* One rename takes the toolkit away, so none is ever seen half removed. */
static bool set_aside(const struct shelf *shelf, const char *name)
{
    const char *old = path_join(shelf->arena, work_dir(shelf, name), "old");
    dir_remove(old);
    return access(place(shelf, name), F_OK) < 0 || move(place(shelf, name), old, shelf->err);
}

static bool make_current(const struct shelf *shelf, const char *name)
{
    const char *staged = place(shelf, "." CURRENT_TOOLKIT);
    unlink(staged);
    return make_link(name, staged, shelf->err) &&
           move(staged, place(shelf, CURRENT_TOOLKIT), shelf->err);
}

bool shelf_pull(const struct shelf *shelf, struct download *download, const struct strs *libraries)
{
    FD(held, lock(shelf));
    struct strs wanted = shelf_libraries(shelf, download->name);
    strs_add_all(shelf->arena, &wanted, libraries->at);
    download->dir = work_dir(shelf, download->name);
    download->earlier = place(shelf, download->name);
    const char *tree = path_join(shelf->arena, download->dir, "new");
    if (held < 0 || !download_listing(download, shelf->arena, &wanted, shelf->err) ||
        !dir_make(download->dir, 0700, shelf->err) || !download_files(download, shelf->err) ||
        !build_tree(download, tree, shelf->err) || !set_aside(shelf, download->name) ||
        !move(tree, download->earlier, shelf->err))
        return false;
    dir_remove(download->dir);
    return make_current(shelf, download->name);
}

bool shelf_remove(const struct shelf *shelf, const char *name)
{
    FD(held, lock(shelf));
    const char *work = work_dir(shelf, name);
    if (held < 0)
        return false;
    if (!shelf_is_name(name) || (access(place(shelf, name), F_OK) < 0 && access(work, F_OK) < 0))
        return err_set(shelf->err, ERR_NOT_FOUND,
                       "no toolkit '%s' was pulled; 'rnvcc toolchain list' shows those that were",
                       name);
    if (!dir_make(work, 0700, shelf->err) || !set_aside(shelf, name))
        return false;
    dir_remove(work);
    if (!text_is(shelf_current(shelf), name))
        return true;
    struct strs left = shelf_names(shelf);
    unlink(place(shelf, CURRENT_TOOLKIT));
    return !left.n || make_current(shelf, left.at[left.n - 1]);
}
