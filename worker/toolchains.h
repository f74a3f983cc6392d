/* toolchains.h: the compilers installed on this worker, so that clients need not send them. */
#pragma once
#include "base/map.h"
#include "base/store.h"
#include "toolkit.h"

struct toolchains {
    struct digests ids;
    struct map paths; /* by digest */
    struct strs names;
    /* Those that can serve posted compiles, and the trait of each. */
    struct LIST_OF(struct toolkit) toolkits;
    struct strs traits;
    struct span memo; /* the tools' digests, as a site remembers them */
};

/* Looks at `programs` (each an nvcc or a host compiler), and at the usual ones in PATH. */
bool toolchains_find(struct toolchains *toolchains, struct arena *arena,
                     const struct strs *programs, const char *scratch, const struct store *store,
                     struct err *err);
/* Copies a tool into the store if it is one of ours and is still as it was found. */
bool toolchains_supply(const struct toolchains *toolchains, const struct digest *id,
                       const struct store *store);
