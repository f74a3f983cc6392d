#include "report/gather.h"
#include "base/file.h"
#include "base/map.h"
#include "report/build.h"
#include "report/link.h"
#include "report/ptx.h"
#include "report/ptxas_log.h"

struct gatherer {
    const struct request *request;
    struct arena *arena;
    struct scan all;
    struct err *err;
};

static struct build *add_build(struct gatherer *gatherer, struct builds *builds, const char *file)
{
    struct build *build = LIST_ADD(gatherer->arena, builds);
    build->file = file;
    strs_add_all(gatherer->arena, &build->words, gatherer->request->flags.at);
    return build;
}

static bool plan_compile(struct gatherer *gatherer, struct builds *builds, const char *source)
{
    struct arena *arena = gatherer->arena;
    const struct strs *arch_flags = &gatherer->request->arch_flags;
    struct build *build = add_build(gatherer, builds, source);
    strs_add_all(arena, &build->words, arch_flags->at);
    if (text_ends(source, ".ptx") && !arch_flags->n) {
        VIEW(text);
        if (!view_open(&text, source, gatherer->err))
            return false;
        struct arch arch = ptx_read(text.bytes, arena, &(struct kernels){ 0 });
        if (arch.number)
            build_add_target(build, arena, arch);
    } else if (!text_ends(source, ".cu") && !text_ends(source, ".ptx")) {
        strs_add_all(arena, &build->words, STRS("-x", "cu"));
    }
    strs_add(arena, &build->words, source);
    return true;
}

/* PTX that has no machine code beside it goes to `assemblies`, if that is given. */
static bool take_build(struct gatherer *gatherer, const struct build *build,
                       struct builds *assemblies)
{
    struct arena *arena = gatherer->arena;
    struct scan scan = { arena, .keeps_ptx = true, .keeps_separable = true };
    *gatherer->err = build->err;
    if (!build->ok || !scan_bytes(&scan, build->file, build->fatbin, gatherer->err))
        return err_wrap(gatherer->err, "cannot compile '%s'", build->file);
    ptxas_log_apply(build->log, &scan.kernels);
    EACH (kernel, &scan.kernels) {
        if (!assemblies && kernel->code == CODE_MACHINE)
            kernel->code = CODE_ASSEMBLED;
        if (kernel->code != CODE_PTX)
            *LIST_ADD(arena, &gatherer->all.kernels) = *kernel;
    }
    EACH (piece, &scan.pieces) {
        if (piece->kind != PIECE_PTX) {
            *LIST_ADD(arena, &gatherer->all.pieces) = *piece;
        } else if (assemblies) {
            struct build *assembly = add_build(gatherer, assemblies, build->file);
            build_add_target(assembly, arena, piece->arch);
            *LIST_ADD(arena, &assembly->inputs) = (struct build_input){ "ptx", piece->bytes };
        }
    }
    return true;
}

static bool gather_sources(struct gatherer *gatherer, const char *dir)
{
    struct builds compiles = { 0 }, assemblies = { 0 };
    EACH (source, &gatherer->request->sources)
        if (!plan_compile(gatherer, &compiles, *source))
            return false;
    builds_run(&compiles, dir, gatherer->arena);
    EACH (build, &compiles)
        if (!take_build(gatherer, build, &assemblies))
            return false;
    builds_run(&assemblies, dir, gatherer->arena);
    EACH (build, &assemblies)
        if (!take_build(gatherer, build, NULL))
            return false;
    return true;
}

static bool gather_file(struct scan *scan, const char *path, bool may_be_other, struct err *err)
{
    VIEW(view);
    if (!view_open(&view, path, err))
        return false;
    return (may_be_other && !scan_knows(view.bytes)) || scan_bytes(scan, path, view.bytes, err) ||
           err_wrap(err, "cannot read '%s'", path);
}

struct listing {
    struct arena *arena;
    struct strs paths;
};

static void list_file(void *context, const char *path, const struct stat *status)
{
    struct listing *listing = context;
    if (S_ISREG(status->st_mode))
        strs_add(listing->arena, &listing->paths, arena_strdup(listing->arena, path));
}

/* A folder may hold many programs, so nothing in it is linked. It holds most kernels several
 * times, in an object and in what was linked from that; those that are alike count once. */
static bool gather_folder(struct gatherer *gatherer, const char *folder)
{
    struct arena *arena = gatherer->arena;
    struct listing listing = { arena };
    struct scan scan = { arena };
    struct map seen = { 0 };
    /* The slash makes a link to a folder count as the folder. */
    dir_walk(path_join(arena, folder, ""), list_file, &listing);
    strs_sort(&listing.paths);
    EACH (path, &listing.paths)
        if (!gather_file(&scan, *path, true, gatherer->err))
            return false;
    EACH (kernel, &scan.kernels) {
        BUF(identity);
        const int64_t figures[] = {
            kernel->code,     kernel->registers,       kernel->shared,
            kernel->constant, kernel->module_constant, kernel->stack,
            kernel->barriers, kernel->max_threads,     kernel->required_threads
        };
        buf_add(&identity, figures, sizeof figures);
        buf_add_span(&identity, kernel_key(arena, kernel->symbol, kernel->arch));
        if (map_mark(arena, &seen, buf_span(&identity)))
            *LIST_ADD(arena, &gatherer->all.kernels) = *kernel;
    }
    return true;
}

static bool gather_binary(struct gatherer *gatherer, const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return err_errno(gatherer->err, "cannot read '%s'", path);
    if (S_ISDIR(status.st_mode))
        return gather_folder(gatherer, path);
    if (!S_ISREG(status.st_mode))
        return err_set(gatherer->err, ERR_INVALID, "'%s' is neither a file nor a folder", path);
    return gather_file(&gatherer->all, path, false, gatherer->err);
}

bool gather_kernels(const struct request *request, const char *dir, struct arena *arena,
                    struct kernels *kernels, struct err *err)
{
    struct gatherer gatherer = { request, arena, { arena, .keeps_separable = true }, err };
    EACH (path, &request->binaries)
        if (!gather_binary(&gatherer, *path))
            return false;
    if (!gather_sources(&gatherer, dir) || !link_kernels(&gatherer.all, &request->flags, dir, err))
        return false;
    *kernels = gatherer.all.kernels;
    return true;
}
