/* cubin.h: the kernels of a cubin. A cubin does not record how many bytes were spilled. */
#pragma once
#include "base/err.h"
#include "report/kernel.h"

struct cubin {
    struct arch arch; /* a suffix that is set before the read is kept */
    bool is_unlinked;
};

/* Whether the bytes start as an ELF file for a GPU does. */
bool cubin_starts(struct span bytes);
bool cubin_read(struct cubin *cubin, struct span bytes, struct arena *arena,
                struct kernels *kernels, struct err *err);
