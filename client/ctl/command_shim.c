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

struct shim {
    struct arena *arena;
    struct strs bins; /* the toolkit's folders that have an nvcc; the first has the real one */
    const char *own_nvcc;
    struct err *err;
};

static bool leads_to_nvcc(const struct shim *shim, const char *path)
{
    EACH (bin, &shim->bins)
        if (path_is_within(*bin, path))
            return true;
    return false;
}

/* Links every entry, but for the folders on the way to an nvcc. Links of an earlier toolkit go. */
static bool mirror(const struct shim *shim, const char *from, const char *to)
{
    struct arena *arena = shim->arena;
    struct strs old = dir_names(arena, to), names = dir_names(arena, from);
    EACH (name, &old)
        if (path_link_target(arena, path_join(arena, to, *name)))
            unlink(path_join(arena, to, *name));
    if (!dir_make(to, 0777, shim->err))
        return false;
    EACH (name, &names) {
        const char *source = path_join(arena, from, *name), *place = path_join(arena, to, *name);
        if (!(leads_to_nvcc(shim, source) ? mirror(shim, source, place)
                                          : put_link(source, place, shim->err)))
            return false;
    }
    const char *nvcc = path_join(arena, to, "nvcc");
    if (!text_is(from, shim->bins.at[0]))
        return !strs_has(&shim->bins, from) || put_link(shim->own_nvcc, nvcc, shim->err);
    return put_link(path_join(arena, from, "nvcc"), path_join(arena, to, SHIM_LINK), shim->err) &&
           put_link(path_sibling(arena, "rnvcc"), nvcc, shim->err);
}

/* Conda's toolkits have a second nvcc under targets, and tell builds of that one. */
static bool mirror_toolkit(struct arena *arena, const char *bin, const char *dir, struct err *err)
{
    if (!dir_make(dir, 0777, err))
        return false;
    struct shim shim = { arena,
                         .own_nvcc = path_join(arena, path_real(arena, dir) ?: dir, "bin/nvcc"),
                         .err = err };
    const char *root = path_dir(arena, bin);
    struct strs targets = dir_names(arena, path_join(arena, root, "targets"));
    strs_add(arena, &shim.bins, bin);
    EACH (target, &targets) {
        const char *other = arena_printf(arena, "%s/targets/%s/bin", root, *target);
        if (path_is_program(path_join(arena, other, "nvcc")))
            strs_add(arena, &shim.bins, other);
    }
    return mirror(&shim, root, dir);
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
    const char *dir = dirs.at[0], *marker = path_join(arena, dir, "bin/" SHIM_LINK);
    if (dir_names(arena, dir).n && !path_link_target(arena, marker))
        return err_set(err, ERR_INVALID, "'%s' holds other files; name a new or empty folder", dir);
    if (!nvcc_find(&nvcc, arena, &invocation->settings, "rnvcc", named, err) ||
        !(bin = find_bin(arena, &nvcc, err)) || !mirror_toolkit(arena, bin, dir, err))
        return false;
    printf("%s stands in for %s.\n", path_real(arena, dir), path_dir(arena, bin));
    return true;
}
