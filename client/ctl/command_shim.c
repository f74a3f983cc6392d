#include "base/file.h"
#include "base/proc.h"
#include "ctl/command.h"
#include "home/nvcc.h"
#include <unistd.h>

#define HERE "#$ _HERE_="

static bool put_link(const char *target, const char *path, struct err *err)
{
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
        unlink(path);
    return symlink(target, path) == 0 || err_errno(err, "cannot make the link '%s'", path);
}

/* Links of an earlier toolkit go first. */
static bool link_entries(struct arena *arena, const char *from, const char *to, const char *except,
                         struct err *err)
{
    struct strs old = dir_names(arena, to), names = dir_names(arena, from);
    EACH (name, &old)
        if (path_link_target(arena, path_join(arena, to, *name)))
            unlink(path_join(arena, to, *name));
    EACH (name, &names)
        if (!text_is(*name, except) &&
            !put_link(path_join(arena, from, *name), path_join(arena, to, *name), err))
            return false;
    return true;
}

/* The nvcc in PATH may be a script or a link, so nvcc is asked where it really lives. */
static const char *find_bin(struct arena *arena, const struct nvcc *nvcc, struct err *err)
{
    CAPTURE(capture);
    struct proc proc = { .argv = STRS(path_real(arena, nvcc->path), "--dryrun", "-x", "cu", "-E",
                                      "/dev/null") };
    if (!proc_capture(&proc, &capture, err))
        return NULL;
    const char *here = strstr(buf_span(&capture.errors).at, HERE);
    here = here ? path_real(arena, arena_copy(arena, here + strlen(HERE),
                                              strcspn(here + strlen(HERE), "\n")))
                : NULL;
    if (!here)
        err_set(err, ERR_NOT_FOUND, "'%s' does not say where its toolkit is", nvcc->path);
    return here;
}

bool command_shim(struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct err *err = &invocation->err;
    const char *named = NULL, *bin;
    const struct command_spec spec = {
        "rnvcc shim DIR [--nvcc PATH]",
        "Makes DIR a stand-in for the CUDA toolkit: links to all of it, with rnvcc as bin/nvcc.\n"
        "Put DIR/bin first in PATH, or name DIR in CUDA_HOME and its kin.",
        (const struct option_spec[]){
            { "--nvcc", "PATH", "the toolkit's nvcc (the one that rnvcc uses)", .text = &named },
            { 0 } },
        OPERANDS_NAMES
    };
    struct strs dirs;
    struct nvcc nvcc;
    if (!command_begin(invocation, &spec, &dirs))
        return false;
    if (dirs.n != 1)
        options_refuse(&spec, "name one folder");
    if (named && !path_is_program(named))
        return err_set(err, ERR_NOT_FOUND, "'%s' is no program", named);
    const char *dir = dirs.at[0], *own_bin = path_join(arena, dir, "bin"),
               *marker = path_join(arena, own_bin, SHIM_LINK);
    if (dir_names(arena, dir).n && !path_link_target(arena, marker))
        return err_set(err, ERR_INVALID, "'%s' holds other files; name a new or empty folder", dir);
    if (!nvcc_find(&nvcc, arena, &invocation->settings, "rnvcc", named, err) ||
        !(bin = find_bin(arena, &nvcc, err)) || !dir_make(own_bin, 0777, err) ||
        !link_entries(arena, bin, own_bin, "nvcc", err) ||
        !put_link(path_join(arena, bin, "nvcc"), marker, err) ||
        !put_link(path_sibling(arena, "rnvcc"), path_join(arena, own_bin, "nvcc"), err) ||
        !link_entries(arena, path_dir(arena, bin), dir, "bin", err))
        return false;
    printf("%s stands in for %s.\n", path_real(arena, dir), path_dir(arena, bin));
    return true;
}
