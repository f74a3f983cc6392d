/* occupancy.h: how many blocks of a kernel one multiprocessor (SM) can hold. It assumes the largest
 * shared memory carve-out, and that the program opts in to more than 48 KiB where it needs that. */
#pragma once
#include "report/kernel.h"

enum { WARP_SIZE = 32, MOST_THREADS = 1024 };

struct occupancy {
    int64_t block_size, blocks, warps, most_warps;
    const char *limiter;
};

/* False if the architecture is not known here, or one of the kernel's figures is unknown. */
bool occupancy_is_known(const struct kernel *kernel);
/* These two need a kernel whose occupancy is known. */
struct occupancy occupancy_at(const struct kernel *kernel, int64_t block_size,
                              int64_t dynamic_shared);
/* At the largest block size that keeps the most warps resident. */
struct occupancy occupancy_best(const struct kernel *kernel, int64_t dynamic_shared);
