#include "report/rows.h"
#include "gpu/name.h"
#include "report/occupancy.h"
#include <stdlib.h>

struct named {
    const struct kernel *kernel;
    const char *name;
};

static int compare_named(const void *left, const void *right)
{
    const struct named *a = left, *b = right;
    const struct kernel *x = a->kernel, *y = b->kernel;
    return strcmp(x->file, y->file) ?: strverscmp(a->name, b->name) ?: strcmp(x->symbol, y->symbol)
           ?: (x->arch.number > y->arch.number) - (x->arch.number < y->arch.number)
           ?: x->arch.suffix - y->arch.suffix ?: (x > y) - (x < y);
}

static json_t *figure(int64_t value)
{
    return value == UNKNOWN ? json_null() : json_integer(value);
}

static json_t *launch_bounds(const struct kernel *kernel)
{
    json_t *bounds = json_object();
    if (kernel->required_threads)
        json_object_set_new(bounds, "required_threads", figure(kernel->required_threads));
    if (kernel->max_threads)
        json_object_set_new(bounds, "max_threads", figure(kernel->max_threads));
    if (kernel->max_threads && kernel->min_blocks)
        json_object_set_new(bounds, "min_blocks", figure(kernel->min_blocks));
    return bounds;
}

static void add_occupancy(json_t *row, const struct kernel *kernel, struct launch launch)
{
    if (!occupancy_is_known(kernel)) {
        for (const char *const *key = STRS("occupancy_percent", "block_size", "blocks_per_sm",
                                           "limiter", "max_warps_per_sm", "blocks_per_sm_by_warps");
             *key; key++)
            json_object_set_new(row, *key, json_null());
        return;
    }
    struct occupancy occupancy =
        launch.block_size ? occupancy_at(kernel, launch.block_size, launch.dynamic_shared)
                          : occupancy_best(kernel, launch.dynamic_shared);
    /* Rounded, so that a saved report compares equal to a new one. */
    int64_t tenths = (1000 * occupancy.warps + occupancy.most_warps / 2) / occupancy.most_warps;
    json_t *curve = json_array();
    for (int64_t size = WARP_SIZE; size <= MOST_THREADS; size += WARP_SIZE)
        json_array_append_new(curve,
                              figure(occupancy_at(kernel, size, launch.dynamic_shared).blocks));
    json_object_set_new(row, "occupancy_percent", json_real((double)tenths / 10));
    json_object_set_new(row, "block_size", figure(occupancy.block_size));
    json_object_set_new(row, "blocks_per_sm", figure(occupancy.blocks));
    json_object_set_new(row, "limiter", json_text(occupancy.limiter));
    json_object_set_new(row, "max_warps_per_sm", figure(occupancy.most_warps));
    json_object_set_new(row, "blocks_per_sm_by_warps", curve);
}

static json_t *make_row(struct arena *arena, const struct named *named, struct launch launch)
{
    static const char *const codes[] = { [CODE_MACHINE] = "machine",
                                         [CODE_ASSEMBLED] = "assembled",
                                         [CODE_UNLINKED] = "unlinked",
                                         [CODE_PTX] = "ptx" };
    const struct kernel *kernel = named->kernel;
    const struct {
        const char *key;
        json_t *value;
    } members[] = {
        { "name", json_text(named->name) },
        { "symbol", json_text(kernel->symbol) },
        { "arch",
          json_text(arena_printf(arena, "%s_%s", kernel->code == CODE_PTX ? "compute" : "sm",
                                 arch_text(arena, kernel->arch))) },
        { "file", json_text(kernel->file) },
        { "code", json_text(codes[kernel->code]) },
        { "registers", figure(kernel->registers) },
        { "shared_bytes", figure(kernel->shared) },
        { "constant_bytes", figure(kernel->constant) },
        { "module_constant_bytes", figure(kernel->module_constant) },
        { "stack_bytes", figure(kernel->stack) },
        { "stack_frame_bytes", figure(kernel->stack_frame) },
        { "spill_store_bytes", figure(kernel->spill_stores) },
        { "spill_load_bytes", figure(kernel->spill_loads) },
        { "barriers", figure(kernel->barriers) },
        { "launch_bounds", launch_bounds(kernel) },
    };
    json_t *row = json_object();
    for (size_t i = 0; i < COUNT(members); i++)
        json_object_set_new(row, members[i].key, members[i].value);
    add_occupancy(row, kernel, launch);
    return row;
}

json_t *rows_make(const struct kernels *kernels, const char *wanted, struct launch launch)
{
    ARENA(arena);
    struct named *all = NEW(&arena, struct named, kernels->n + 1);
    json_t *rows = json_array();
    for (size_t i = 0; i < kernels->n; i++)
        all[i] = (struct named){ &kernels->at[i], name_demangle(&arena, kernels->at[i].symbol) };
    qsort(all, kernels->n, sizeof *all, compare_named);
    for (size_t i = 0; i < kernels->n; i++)
        if (strstr(all[i].name, wanted))
            json_array_append_new(rows, make_row(&arena, &all[i], launch));
    return rows;
}

const char *figure_text(struct arena *arena, const json_t *figure)
{
    return json_is_number(figure) ? arena_printf(arena, "%.10g", json_number_value(figure)) : "?";
}

json_t *row_reference(const json_t *row)
{
    return json_pack("{ss ss ss}", "name", json_member_text(row, "name"), "arch",
                     json_member_text(row, "arch"), "file", json_member_text(row, "file"));
}
