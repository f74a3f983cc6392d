#include "report/link.h"
#include "base/map.h"
#include "report/build.h"
#include "report/ptxas_log.h"

static void drop_superseded(struct scan *scan)
{
    struct arena *arena = scan->arena;
    struct map linked = { 0 };
    struct kernels kept = { 0 };
    EACH (kernel, &scan->kernels)
        if (kernel->code == CODE_MACHINE)
            map_put(arena, &linked, kernel_key(arena, kernel->symbol, kernel->arch), kernel);
    EACH (kernel, &scan->kernels)
        if (kernel->code != CODE_UNLINKED ||
            !map_get(&linked, kernel_key(arena, kernel->symbol, kernel->arch)))
            *LIST_ADD(arena, &kept) = *kernel;
    scan->kernels = kept;
}

static bool same_arch(struct arch a, struct arch b)
{
    return a.number == b.number && a.suffix == b.suffix;
}

static bool has_kernels(const struct scan *scan, struct arch arch, enum code code)
{
    EACH (kernel, &scan->kernels)
        if (kernel->code == code && same_arch(kernel->arch, arch))
            return true;
    return false;
}

/* LTO code hides its kernels until it is linked. */
static bool needs_link(const struct scan *scan, const struct piece *piece)
{
    return has_kernels(scan, piece->arch, CODE_UNLINKED) ||
           (piece->kind == PIECE_LTO && !has_kernels(scan, piece->arch, CODE_MACHINE));
}

static struct build plan_link(struct scan *scan, const struct strs *flags, struct arch arch)
{
    struct arena *arena = scan->arena;
    struct build build = { 0 };
    strs_add_all(arena, &build.words, flags->at);
    strs_add(arena, &build.words, "-dlink");
    build_add_target(&build, arena, arch);
    EACH (piece, &scan->pieces) {
        if (piece->kind == PIECE_PTX || !same_arch(piece->arch, arch))
            continue;
        *LIST_ADD(arena, &build.inputs) =
            (struct build_input){ piece->kind == PIECE_LTO ? "fatbin" : "cubin", piece->bytes };
        if (piece->kind == PIECE_LTO && !build.file)
            build.file = piece->file;
    }
    if (build.file && !strs_has(flags, "-dlto") && !strs_has(flags, "--dlink-time-opt"))
        strs_add(arena, &build.words, "-dlto");
    return build;
}

static bool take_figures(struct scan *scan, const struct build *build, struct err *err)
{
    struct arena *arena = scan->arena;
    struct scan linked = { arena };
    struct map by_key = { 0 }, taken = { 0 };
    if (!scan_bytes(&linked, build->file, build->fatbin, err))
        return err_wrap(err, "cannot read the device link's output");
    EACH (kernel, &linked.kernels)
        map_put(arena, &by_key, kernel_key(arena, kernel->symbol, kernel->arch), kernel);
    /* Only a link of LTO code runs ptxas. Otherwise the compile's spills still hold. */
    ptxas_log_apply(build->log, &linked.kernels);
    EACH (kernel, &scan->kernels) {
        const struct kernel before = *kernel,
                            *after =
                                map_get(&by_key, kernel_key(arena, kernel->symbol, kernel->arch));
        if (!after || before.code != CODE_UNLINKED)
            continue;
        map_mark(arena, &taken, span_of(after->symbol));
        *kernel = *after;
        kernel->file = before.file;
        kernel->min_blocks = before.min_blocks;
        if (after->spill_stores == UNKNOWN) {
            kernel->spill_stores = before.spill_stores;
            kernel->spill_loads = before.spill_loads;
        }
    }
    /* Without LTO, the others are the device runtime's own. */
    EACH (kernel, &linked.kernels)
        if (build->file && map_mark(arena, &taken, span_of(kernel->symbol)))
            *LIST_ADD(arena, &scan->kernels) = *kernel;
    return true;
}

bool link_kernels(struct scan *scan, const struct strs *flags, const char *dir, struct err *err)
{
    struct arena *arena = scan->arena;
    struct builds links = { 0 };
    struct strs targets = { 0 };
    drop_superseded(scan);
    EACH (piece, &scan->pieces) {
        const char *target = arch_text(arena, piece->arch);
        if (piece->kind == PIECE_PTX || strs_has(&targets, target) || !needs_link(scan, piece))
            continue;
        strs_add(arena, &targets, target);
        *LIST_ADD(arena, &links) = plan_link(scan, flags, piece->arch);
    }
    builds_run(&links, dir, arena);
    EACH (target, &targets) {
        struct build *link = &links.at[target - targets.at];
        if (link->ok && !take_figures(scan, link, err))
            return false;
        if (!link->ok) {
            err_wrap(
                &link->err,
                "figures for sm_%s are unknown: the files given must make one whole device link",
                *target);
            err_report(&link->err);
        }
    }
    return true;
}
