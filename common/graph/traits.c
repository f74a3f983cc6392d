#include "graph/traits.h"

/* The kinds that tests show to give the same results in a sandbox without mounts. */
static const bool needs_no_mounts[TOOLS] = {
    [TOOL_CUDAFE] = true,    [TOOL_CICC] = true, [TOOL_PTXAS] = true,
    [TOOL_FATBINARY] = true, [TOOL_HOST] = true, [TOOL_ASSEMBLE] = true,
    [TOOL_SMOKE] = true,     [TOOL_RUN] = true,  [TOOL_FRONT] = true
};

struct strs stage_traits(const struct stage *stage, struct arena *arena)
{
    struct strs traits = { 0 };
    if (!needs_no_mounts[stage->tool])
        strs_add(arena, &traits, TRAIT_MOUNTS);
    return traits;
}
