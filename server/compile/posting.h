/* posting.h: what a caller has posted to be compiled, checked (docs/http-api.md).
 * Names and flags are only ever text here; nothing is opened or run. */
#pragma once
#include "base/map.h"
#include "graph/front.h"
#include "http.h"

enum {
    POSTING_MOST_BYTES = 32 << 20,
    POSTING_MOST_FILES = 4096,
    POSTING_LONGEST_WAIT_S = 3600,
    WAIT_TO_THE_END = -1,
};

struct posted_file {
    const char *name;
    struct span bytes;
};

struct posting {
    struct arena *arena;
    struct front_order order;
    struct LIST_OF(struct posted_file) files;
    const char *toolkit; /* the start of a version; may be "" */
    int wait_s;

    struct map names; /* of the files and their folders */
    size_t flag_bytes;
};

void posting_init(struct posting *posting, struct arena *arena);
/* Takes one field of a form. `file_name` may be NULL. Copies both texts, and the value. */
bool posting_add(struct posting *posting, const char *field, const char *file_name,
                 struct span value, struct err *err);
/* After the last field. */
bool posting_finish(struct posting *posting, struct err *err);
bool posting_parse_wait(const char *text, int *seconds, struct err *err);

/* Each adds all the fields of a body. */
bool posting_read_json(struct posting *posting, struct span body, struct err *err);
bool posting_read_form(struct posting *posting, const struct request *request, struct err *err);
