#include "toolkits/libraries.h"
#include "base/file.h"

#define STATIC_SUFFIX "-static"

/* A file's stem is its name in lower case, from after "lib" to the first '.', '_' or '-'. */
static const char *const runtime_stems[] = { "cuda", "cudart", "cudadevrt",  "culibos", "nvidia",
                                             "nvvm", "nvtx*",  "nvtoolsext", "cufilt",  NULL };

/* A stem that is in no family names a library of its own. */
static const struct family {
    const char *name, *stems[5], *needs[4];
} families[] = {
    { "cublas", { "cublas*", "nvblas" } },
    { "cudnn", { "cudnn" }, { "cublas" } },
    { "cufft", { "cufft*" } },
    { "cupti", { "cupti", "nvperf", "checkpoint", "pcsamplingutil" } },
    { "cusolver", { "cusolver*", "metis" }, { "cublas", "cusparse", "nvjitlink" } },
    { "cusparse", { "cusparse" }, { "nvjitlink" } },
    { "npp", { "npp*" } },
};

const char *library_of(struct arena *arena, const char *path)
{
    const char *name = path_base(path), *dir = path_base(path_dir(arena, path));
    bool is_static = text_ends(name, ".a");
    if (!text_matches(dir, STRS("lib", "lib64", "stubs")) || !text_starts(name, "lib") ||
        !(is_static || strstr(name, ".so")))
        return NULL;
    name += strlen("lib");
    const char *stem = text_lower(arena, arena_copy(arena, name, strcspn(name, "._-")));
    if (text_matches(stem, runtime_stems))
        return NULL;
    const char *library = stem;
    for (size_t i = 0; i < COUNT(families); i++)
        if (text_matches(stem, families[i].stems))
            library = families[i].name;
    return is_static ? arena_printf(arena, "%s" STATIC_SUFFIX, library) : library;
}

struct strs library_needs(struct arena *arena, const char *library)
{
    struct strs needs = { 0 };
    const char *suffix = text_ends(library, STATIC_SUFFIX) ? STATIC_SUFFIX : "";
    struct span name = { library, strlen(library) - strlen(suffix) };
    for (size_t i = 0; i < COUNT(families); i++)
        if (span_equal(name, span_of(families[i].name)))
            for (const char *const *need = families[i].needs; *need; need++)
                strs_add(arena, &needs, arena_printf(arena, "%s%s", *need, suffix));
    return needs;
}
