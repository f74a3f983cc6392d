#include "home/nvcc.h"
#include "base/env.h"
#include "base/file.h"
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

bool nvcc_is_named_by(const char *argument)
{
    const char *name = path_base(argument);
    /* On some file systems every file is executable, nvcc_test.cu too. */
    const char *dot = strrchr(name, '.');
    bool has_extension = dot && !text_is(dot, ".sh") && dot[strspn(dot, ".0123456789")];
    if (*argument == '-' || has_extension || !(text_starts(name, "nvcc") || text_is(name, "rnvcc")))
        return false;
    return text_is(argument, "nvcc") || path_is_program(argument);
}

struct search {
    struct arena *arena;
    struct strs avoided; /* with links resolved */
    struct nvcc *found;
};

static bool is_script(const char *path)
{
    char magic[2];
    FD(fd, open(path, O_RDONLY | O_CLOEXEC));
    return read(fd, magic, sizeof magic) == sizeof magic && memcmp(magic, "#!", sizeof magic) == 0;
}

/* Follows links one at a time, since the last one leads out of the stand-in toolkit, to us. */
static bool try_shim(struct search *search, const char *path)
{
    struct arena *arena = search->arena;
    for (int links = 0; links < MOST_LINKS; links++) {
        const char *dir = path_dir(arena, path), *next = path_link_target(arena, path);
        const char *real = path_link_target(arena, path_join(arena, dir, SHIM_LINK));
        if (real)
            *search->found = (struct nvcc){ real, path };
        if (real || !next)
            return real;
        path = path_join(arena, dir, next);
    }
    return false;
}

static bool try_path(struct search *search, const char *path)
{
    const char *real = path && path_is_program(path) ? path_real(search->arena, path) : NULL;
    if (!real)
        return false;
    if (strs_has(&search->avoided, real) ||
        text_matches(path_base(real), STRS("rnvcc", "ccache", "sccache")))
        return try_shim(search, path);
    if (is_script(real))
        strs_add(search->arena, &search->avoided, real);
    *search->found = (struct nvcc){ path, path };
    return true;
}

static bool try_usual_places(struct search *search)
{
    struct arena *arena = search->arena;
    struct strs dirs = strs_split(arena, getenv("PATH") ?: "", ':');
    for (const char *const *name = STRS("CUDA_HOME", "CUDA_PATH"); *name; name++)
        if (env_value(*name))
            strs_add(arena, &dirs, path_join(arena, env_value(*name), "bin"));
    strs_add(arena, &dirs, "/usr/local/cuda/bin");
    EACH (dir, &dirs)
        if (try_path(search, path_join(arena, **dir ? *dir : ".", "nvcc")))
            return true;
    return false;
}

/* By its version, so that no path in a plan changes its meaning when another is pulled. */
static bool try_pulled(struct search *search, const char *dir)
{
    const char *name =
        path_link_target(search->arena, path_join(search->arena, dir, CURRENT_TOOLKIT));
    return name && try_path(search, arena_printf(search->arena, "%s/%s/bin/nvcc", dir, name));
}

bool nvcc_find(struct nvcc *nvcc, struct arena *arena, const struct settings *settings,
               const char *called_as, const char *named, struct err *err)
{
    struct search search = { arena, strs_split(arena, getenv(NVCC_CALLERS) ?: "", ':'), nvcc };
    const char *chosen = setting_text(settings, SET_NVCC), *search_path = getenv("PATH");
    const char *link =
        text_is(path_base(called_as), "rnvcc") ? NULL : path_which(arena, called_as, search_path);
    strs_add(arena, &search.avoided, path_link_target(arena, "/proc/self/exe") ?: "");
    bool found = (named && try_path(&search, path_which(arena, named, search_path))) ||
                 (link && try_shim(&search, link)) ||
                 (chosen && try_path(&search, path_which(arena, chosen, search_path)));
    if (!found && chosen && !path_which(arena, chosen, search_path))
        return err_set(err, ERR_NOT_FOUND,
                       "the setting nvcc (from %s) names '%s', which is no program",
                       settings->sources[SET_NVCC], chosen);
    if (!found && !try_usual_places(&search) && !try_pulled(&search, settings->toolkits_dir))
        return err_set(err, ERR_NOT_FOUND,
                       "cannot find nvcc in PATH, CUDA_HOME or /usr/local/cuda; bring the farm's "
                       "with 'rnvcc toolchain pull', or name yours with 'rnvcc config nvcc PATH'");
    setenv(NVCC_CALLERS, strs_join(arena, &search.avoided, ":"), true);
    return true;
}
