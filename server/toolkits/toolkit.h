/* toolkit.h: the files that an offered folder gives to clients. The folder may hold much else, as a
 * conda environment does; none of that is listed. */
#pragma once
#include "base/map.h"
#include "net/listing.h"

struct offered_file {
    struct listed_file listed; /* a piece's digest is unset until it is first asked for */
    const char *library;       /* NULL for what every client gets */
};

struct toolkit {
    const char *root, *name, *processor;
    struct LIST_OF(struct offered_file) files;
    struct map by_path;
    struct strs libraries; /* sorted */
};

/* Reads names and sizes, and no contents. */
bool toolkit_scan(struct toolkit *toolkit, struct arena *arena, const char *dir, struct err *err);
/* Appends one piece of a file. */
bool toolkit_read(const struct toolkit *toolkit, const struct listed_file *file, size_t piece,
                  struct buf *out, struct err *err);
