/* fatbin.h: the container that holds one module's code for several architectures. */
#pragma once
#include "base/err.h"
#include "report/kernel.h"

enum image_kind { IMAGE_PTX = 1, IMAGE_CUBIN = 2, IMAGE_LTO = 8 };

struct image {
    enum image_kind kind; /* may be none of the above */
    struct arch arch;
    enum { PACKED_NOT, PACKED_LZ4, PACKED_ZSTD } packing;
    struct span stored;
    uint64_t unpacked_size;
};

struct fatbin {
    struct span bytes;
    struct LIST_OF(struct image) images;
};

bool fatbin_starts(struct span bytes);
/* Takes the first fatbin, and the padding after it, out of `rest`. Borrows the bytes. */
bool fatbin_take(struct fatbin *fatbin, struct span *rest, struct arena *arena, struct err *err);
/* `bytes` points into the fatbin or into `room`. */
bool image_unpack(const struct image *image, struct buf *room, struct span *bytes, struct err *err);
