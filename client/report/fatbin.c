#include "report/fatbin.h"
#include "report/elf_file.h"
#include <lz4.h>
#include <zstd.h>

#define FATBIN_MAGIC "\x50\xed\x55\xba"
enum { LARGEST_IMAGE = 1 << 30 };
/* Offsets in the fatbin's header, then in each image's. */
enum { FATBIN_HEADER_SIZE = 6, FATBIN_BODY_SIZE = 8, FATBIN_LEAST_HEADER = 16 };
enum {
    IMAGE_HEADER_SIZE = 4,
    IMAGE_BODY_SIZE = 8,
    IMAGE_PACKED_SIZE = 16,
    IMAGE_ARCH = 28,
    IMAGE_FLAGS = 40,
    IMAGE_UNPACKED_SIZE = 56,
    IMAGE_LEAST_HEADER = 48,
};
enum { FLAG_LZ4 = 0x2000, FLAG_ZSTD = 0x8000, FLAG_SPECIFIC = 0x100000, FLAG_FAMILY = 0x200000 };

bool fatbin_starts(struct span bytes)
{
    return span_starts(bytes, FATBIN_MAGIC);
}

/* False if there are fewer bytes. */
static bool take(struct span *rest, uint64_t size, struct span *taken)
{
    if (size > rest->n)
        return false;
    *taken = (struct span){ rest->at, size };
    *rest = (struct span){ rest->at + size, rest->n - size };
    return true;
}

static bool take_image(struct image *image, struct span *rest)
{
    struct span header, body;
    if (!take(rest, number_at(*rest, IMAGE_HEADER_SIZE, 4), &header) ||
        header.n < IMAGE_LEAST_HEADER || !take(rest, number_at(header, IMAGE_BODY_SIZE, 8), &body))
        return false;
    uint64_t flags = number_at(header, IMAGE_FLAGS, 8);
    image->kind = (enum image_kind)number_at(header, 0, 2);
    image->arch.number = (unsigned)number_at(header, IMAGE_ARCH, 4);
    if (flags & (FLAG_SPECIFIC | FLAG_FAMILY))
        image->arch.suffix = flags & FLAG_SPECIFIC ? 'a' : 'f';
    image->packing = flags & FLAG_ZSTD ? PACKED_ZSTD : flags & FLAG_LZ4 ? PACKED_LZ4 : PACKED_NOT;
    image->unpacked_size = number_at(header, IMAGE_UNPACKED_SIZE, 8);
    return take(&body, image->packing ? number_at(header, IMAGE_PACKED_SIZE, 4) : body.n,
                &image->stored);
}

bool fatbin_take(struct fatbin *fatbin, struct span *rest, struct arena *arena, struct err *err)
{
    struct span header, body;
    if (!fatbin_starts(*rest))
        return err_set(err, ERR_INVALID, "a fatbin lacks its magic number");
    if (!take(rest, number_at(*rest, FATBIN_HEADER_SIZE, 2), &header) ||
        header.n < FATBIN_LEAST_HEADER ||
        !take(rest, number_at(header, FATBIN_BODY_SIZE, 8), &body))
        return err_set(err, ERR_INVALID, "a fatbin is cut short");
    *fatbin = (struct fatbin){ .bytes = { header.at, header.n + body.n } };
    while (body.n)
        if (!take_image(LIST_ADD(arena, &fatbin->images), &body))
            return err_set(err, ERR_INVALID, "image %zu of a fatbin has impossible sizes",
                           fatbin->images.n);
    while (rest->n && !*rest->at)
        *rest = (struct span){ rest->at + 1, rest->n - 1 };
    return true;
}

bool image_unpack(const struct image *image, struct buf *room, struct span *bytes, struct err *err)
{
    *bytes = image->stored;
    if (!image->packing)
        return true;
    if (image->unpacked_size > LARGEST_IMAGE || image->stored.n > LARGEST_IMAGE)
        return err_set(err, ERR_LIMIT, "an image in a fatbin claims to be larger than 1 GiB");
    size_t size = image->unpacked_size;
    char *into = buf_reserve(room, size);
    size_t got = image->packing == PACKED_ZSTD
                     ? ZSTD_decompress(into, size, bytes->at, bytes->n)
                     : (size_t)LZ4_decompress_safe(bytes->at, into, (int)bytes->n, (int)size);
    *bytes = (struct span){ into, size };
    return got == size || err_set(err, ERR_INVALID, "an image in a fatbin has damaged %s data",
                                  image->packing == PACKED_ZSTD ? "zstd" : "LZ4");
}
