/* listing.h: the files of a CUDA toolkit, as a server offers them (docs/toolchains.md). */
#pragma once
#include "base/wire.h"

#define TOOLKITS_PATH "/v1/toolkits"
#define TOOLKIT_LISTING_PATH "/v1/toolkits/listing"
#define TOOLKIT_PIECES_PATH "/v1/toolkits/pieces"

enum {
    /* Files are hashed and sent in pieces of this size. A request asks for at most as much. */
    PIECE_BYTES = 2 << 20,
    MOST_LISTED_FILES = 100000,
};
#define MOST_LISTED_BYTES (64ULL << 30)

struct listed_file {
    const char *path; /* from the toolkit's root */
    enum { LISTED_DATA, LISTED_PROGRAM, LISTED_LINK, LISTED_KINDS } kind;
    const char *target; /* of a link; also from the toolkit's root */
    uint64_t size;
    struct digest *pieces;
};
size_t listed_piece_count(const struct listed_file *file);
size_t listed_piece_size(const struct listed_file *file, size_t piece);

struct listing {
    struct strs libraries; /* those that it has beyond the runtime */
    struct LIST_OF(struct listed_file) files;
};
void listing_encode(const struct listing *listing, struct buf *out);
/* Refuses any path or link that could lead out of the toolkit. Borrows the input's bytes. */
bool listing_decode(struct wire *in, struct arena *arena, struct listing *listing, struct err *err);
