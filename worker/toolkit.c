#include "toolkit.h"
#include "base/machine.h"
#include "base/proc.h"
#include "graph/front.h"
#include <stdlib.h>
#include <unistd.h>

#define HERE "#$ _HERE_="

struct survey {
    struct toolkit *toolkit;
    const struct site *site;
    struct arena *arena;
    struct buf identity;
    uint64_t files[sizeof(struct digest) / sizeof(uint64_t)];
};

const char *toolkit_bin_dir(struct arena *arena, const char *nvcc)
{
    CAPTURE(capture);
    struct err ignored;
    const char *real = path_real(arena, nvcc) ?: nvcc, *here = NULL;
    proc_capture(&(struct proc){ .argv = STRS(nvcc, "--dryrun", "-E", "-x", "cu", "/dev/null") },
                 &capture, &ignored);
    if (capture.errors.n && (here = strstr(capture.errors.at, HERE))) {
        here += strlen(HERE);
        here = path_real(arena, arena_copy(arena, here, strcspn(here, "\n")));
    }
    /* Through a link from elsewhere, nvcc does not find its toolkit. */
    return here && file_is_regular(path_join(arena, here, "nvcc.profile")) ? here
                                                                           : path_dir(arena, real);
}

/* A sum, because the order of a walk differs between machines. */
static void note_file(void *context, const char *path, const struct stat *status)
{
    BUF(facts);
    struct survey *survey = context;
    uint64_t words[COUNT(survey->files)];
    put_text(&facts, path);
    put_number(&facts, (uint64_t)status->st_size);
    put_number(&facts, (uint64_t)status->st_mtime);
    memcpy(words, digest_of(buf_span(&facts)).bytes, sizeof words);
    for (size_t i = 0; i < COUNT(words); i++)
        survey->files[i] += words[i];
}

static void expose(struct survey *survey, const char *path, const char *source)
{
    struct toolkit *toolkit = survey->toolkit;
    EACH (known, &toolkit->exposures)
        if (path_is_within(path, known->path))
            return;
    if (access(source, F_OK) < 0)
        return;
    const char *target = path_link_target(survey->arena, source);
    *LIST_ADD(survey->arena, &toolkit->exposures) = (struct exposure){ path, source, target };
    put_text(&survey->identity, path);
    if (text_matches(path_base(path), STRS("bin", "include", "targets", "x86_64-*", "aarch64-*")))
        dir_walk(path, note_file, survey);
    if (target)
        expose(survey, path_real(survey->arena, source), path_real(survey->arena, source));
}

/* Only the folders that compilers are made of: a prefix may be somebody's home. */
static void expose_prefix(struct survey *survey, const char *program)
{
    struct arena *arena = survey->arena;
    const char *prefix = path_dir(arena, path_dir(arena, program));
    struct strs names = dir_names(arena, prefix);
    EACH (name, &names)
        if (text_matches(*name, STRS("bin", "include", "lib", "lib64", "libexec", "nvvm", "targets",
                                     "x86_64-*", "aarch64-*")))
            expose(survey, path_join(arena, prefix, *name), path_join(arena, prefix, *name));
}

static bool add_program(struct survey *survey, const char *path, const char *source,
                        struct err *err)
{
    struct stat status;
    struct digest id;
    if (stat(source, &status) < 0 || !site_digest(survey->site, source, &status, &id))
        return err_errno(err, "cannot read '%s'", source);
    put_digest(&survey->identity, &id);
    expose(survey, path, source);
    return true;
}

static void expose_compilers(struct survey *survey, const struct toolkit_parts *parts)
{
    struct arena *arena = survey->arena;
    const char *nvcc = path_join(arena, parts->bin, "nvcc"),
               *cudafe = path_join(arena, parts->bin, "cudafe++");
    /* The last two may be links into other prefixes. */
    for (const char *const *program =
             STRS("/usr/bin/sh", "/bin/sh", parts->gcc, nvcc, path_real(arena, parts->gcc) ?: nvcc,
                  path_real(arena, cudafe) ?: nvcc);
         *program; program++)
        expose_prefix(survey, *program);
    for (const char *const *path =
             STRS("/usr/local/include", "/etc/alternatives", "/etc/ld.so.cache");
         *path; path++)
        expose(survey, *path, *path);
}

static bool add_own_programs(struct survey *survey, struct err *err)
{
    struct arena *arena = survey->arena;
    const char *libraries = path_real(arena, path_sibling(arena, "../lib/rnvcc"));
    for (const char *const *name = STRS("rnvcc", "rnvcc-ctl", "rnvcc-front"); *name; name++)
        if (!add_program(survey, path_sibling(arena, *name), path_sibling(arena, *name), err))
            return false;
    if (libraries)
        expose(survey, libraries, libraries);
    return true;
}

static bool add_disassembler(struct survey *survey, const char *bin)
{
    struct arena *arena = survey->arena;
    struct err ignored;
    const char *search = arena_printf(arena, "%s:%s", bin, getenv("PATH") ?: "");
    for (const char *const *name = STRS("nvdisasm", "cuobjdump"); *name; name++) {
        const char *found = path_which(arena, *name, search);
        if (!found || !add_program(survey, path_join(arena, FRONT_SASS_DIR, *name),
                                   path_real(arena, found), &ignored))
            return false;
    }
    return true;
}

static bool describe(struct survey *survey, const struct toolkit_parts *parts, struct err *err)
{
    struct arena *arena = survey->arena;
    struct toolkit *toolkit = survey->toolkit;
    const char *nvcc = path_join(arena, parts->bin, "nvcc"),
               *version = strstr(parts->release ?: "", ", V");
    if (!parts->gcc || !version)
        return err_set(err, ERR_NOT_FOUND, "%s",
                       version ? "gcc is not in PATH" : "its --version names no release");
    expose_compilers(survey, parts);
    if (!add_program(survey, nvcc, nvcc, err) || !add_own_programs(survey, err))
        return false;
    bool has_sass = add_disassembler(survey, parts->bin);
    toolkit->front = path_sibling(arena, "rnvcc-front");
    strs_add_all(arena, &toolkit->env,
                 STRS(arena_printf(arena, "RNVCC_NVCC=%s", nvcc),
                      arena_printf(arena, "PATH=%s:/usr/bin:/bin:" FRONT_SASS_DIR,
                                   path_dir(arena, parts->gcc))));
#ifdef __SANITIZE_ADDRESS__
    /* The leak check needs ptrace, which the sandbox forbids. */
    strs_add(arena, &toolkit->env, "ASAN_OPTIONS=detect_leaks=0");
#endif
    put_texts(&survey->identity, &toolkit->env);
    put_text(&survey->identity, machine_processor());
    put_digests(&survey->identity, &parts->tools);
    buf_add(&survey->identity, survey->files, sizeof survey->files);
    struct digest id = digest_of(buf_span(&survey->identity));
    version += strlen(", V");
    toolkit->trait =
        arena_printf(arena, TOOLKIT_TRAIT "%.*s %.24s%s", (int)strspn(version, "0123456789."),
                     version, digest_hex(&id).text, has_sass ? TOOLKIT_SASS : "");
    return true;
}

bool toolkit_describe(struct toolkit *toolkit, const struct toolkit_parts *parts,
                      const struct site *site, struct arena *arena, struct err *err)
{
    struct survey survey = { toolkit, site, arena, { 0 }, { 0 } };
    bool ok = describe(&survey, parts, err);
    buf_release(&survey.identity);
    return ok;
}
