/* scan.h: finds the kernels in a cubin, fatbin, object, archive, shared library or program. */
#pragma once
#include "base/err.h"
#include "report/kernel.h"

/* Code that has figures only after a tool has worked on it. */
struct piece {
    const char *file;
    struct arch arch;
    enum piece_kind { PIECE_PTX, PIECE_UNLINKED, PIECE_LTO } kind;
    struct span bytes; /* PTX text, a cubin, or a whole fatbin */
};
struct pieces LIST_OF(struct piece);

struct scan {
    struct arena *arena;
    bool keeps_ptx, keeps_separable; /* which pieces are wanted */
    struct kernels kernels;
    struct pieces pieces;
};

bool scan_knows(struct span bytes);
/* Adds to the scan's lists, which borrow `file` and not `bytes`. */
bool scan_bytes(struct scan *scan, const char *file, struct span bytes, struct err *err);
