/* kernel.h: what is known of one kernel on one architecture. */
#pragma once
#include "base/text.h"

enum { UNKNOWN = -1 };

struct arch {
    unsigned number; /* 90 for sm_90 */
    char suffix;     /* 'a', 'f' or 0 */
};

/* The form in which the kernel was found, which decides what can be known. */
enum code {
    CODE_MACHINE,
    CODE_ASSEMBLED, /* PTX that was assembled for the report */
    CODE_UNLINKED,  /* separable code before its device link */
    CODE_PTX,
};

struct kernel {
    const char *symbol, *file;
    struct arch arch;
    enum code code;
    /* Each may be UNKNOWN. Sizes are bytes. */
    int64_t registers, shared, constant, module_constant, stack, stack_frame, spill_stores,
        spill_loads, barriers;
    /* Launch bounds: 0 if the kernel declares none. Only min_blocks may be UNKNOWN. */
    int64_t max_threads, required_threads, min_blocks;
};
struct kernels LIST_OF(struct kernel);

/* Adds a kernel whose figures are all unknown. Copies the symbol. */
struct kernel *kernels_add(struct arena *arena, struct kernels *kernels, struct span symbol,
                           struct arch arch, enum code code);
/* Equal for the same symbol on the same architecture. */
struct span kernel_key(struct arena *arena, const char *symbol, struct arch arch);

/* Such as "90a". */
const char *arch_text(struct arena *arena, struct arch arch);
/* Reads the start of such text. */
struct arch arch_parse(const char *text);
