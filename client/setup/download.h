/* download.h: brings the files of a toolkit into a folder, where each has a name made from its
 * digests. What is there already, from a pull that was cut short, is checked and kept. */
#pragma once
#include "net/farm.h"
#include "net/listing.h"

struct download {
    struct farm *farm;
    const char *name;    /* of the toolkit */
    const char *dir;     /* must exist */
    const char *earlier; /* a copy of the toolkit, or none, whose files may serve again */
    struct listing listing;
    uint64_t fetched_bytes;
};

/* Fills in the listing. */
bool download_listing(struct download *download, struct arena *arena, const struct strs *libraries,
                      struct err *err);
/* After true, every byte of every file has matched its digest. */
bool download_files(struct download *download, struct err *err);
const char *download_path(const struct download *download, struct arena *arena,
                          const struct listed_file *file);
