#include "report/kernel.h"
#include <stdlib.h>

struct kernel *kernels_add(struct arena *arena, struct kernels *kernels, struct span symbol,
                           struct arch arch, enum code code)
{
    struct kernel *kernel = LIST_ADD(arena, kernels);
    kernel->symbol = span_copy(arena, symbol).at;
    kernel->arch = arch;
    kernel->code = code;
    kernel->registers = kernel->shared = kernel->constant = kernel->module_constant = UNKNOWN;
    kernel->stack = kernel->stack_frame = kernel->spill_stores = kernel->spill_loads = UNKNOWN;
    kernel->barriers = kernel->min_blocks = UNKNOWN;
    return kernel;
}

struct span kernel_key(struct arena *arena, const char *symbol, struct arch arch)
{
    return span_of(arena_printf(arena, "%s %s", arch_text(arena, arch), symbol));
}

const char *arch_text(struct arena *arena, struct arch arch)
{
    return arena_printf(arena, "%u%.1s", arch.number, (char[]){ arch.suffix, 0 });
}

struct arch arch_parse(const char *text)
{
    char *end;
    struct arch arch = { (unsigned)strtoul(text, &end, 10) };
    if (*end == 'a' || *end == 'f')
        arch.suffix = *end;
    return arch;
}
