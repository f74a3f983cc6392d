/* Any bytes, as a file given to `rnvcc report` and as what ptxas printed. */
#include "gpu/name.h"
#include "report/occupancy.h"
#include "report/ptx.h"
#include "report/ptxas_log.h"
#include "report/scan.h"

enum { NAME_WIDTH = 20 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA(arena);
    struct err err;
    struct span bytes = { (const char *)data, size };
    struct scan scan = { &arena, .keeps_ptx = true, .keeps_separable = true };
    if (scan_knows(bytes)) {
        scan_bytes(&scan, "input", bytes, &err);
    } else {
        ptx_read(bytes, &arena, &scan.kernels);
        ptxas_log_apply(bytes, &scan.kernels);
    }
    EACH (kernel, &scan.kernels) {
        name_shorten(&arena, name_demangle(&arena, kernel->symbol), NAME_WIDTH);
        if (occupancy_is_known(kernel))
            occupancy_best(kernel, 0);
    }
    return 0;
}
