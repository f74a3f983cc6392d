/* description.h: smoke tests, as users write them (docs/smoke-tests.md).
 * The client reads a description to check it, and the runner reads the same text to carry it out.
 */
#pragma once
#include "base/wire.h"
#include "gpu/values.h"

struct argument {
    const char *name;
    const struct type *type;
    size_t count;   /* 0 for a scalar */
    bool is_output; /* it starts poisoned, and the kernel must write all of it */
    struct series start;
};

struct expectation {
    size_t argument;
    bool only_finite;
    struct series values;
    number absolute, relative;
};

struct smoke_test {
    const char *kernel;
    unsigned line, grid[3], block[3], shared_bytes, seconds;
    struct LIST_OF(struct argument) arguments;
    struct LIST_OF(struct expectation) expectations;
};

/* Under a sanitizer, a test's time limit is this many times as long. */
enum { SANITIZER_SLOWDOWN = 10 };

struct data_file {
    const char *name; /* as the description has it */
    struct span bytes;
};

struct description {
    const char *path;
    struct span text;
    bool in_comments; /* the text is a source file */
    struct LIST_OF(struct data_file) files;
    bool may_read_files; /* beside `path`, when they are not among `files` */
    struct LIST_OF(struct smoke_test) tests;
};

/* Fills in `tests`. An error starts with the file and the line. */
bool description_parse(struct description *description, struct arena *arena, struct err *err);

/* What a runner is asked to do, besides loading a module. */
struct smoke_order {
    struct description description;
    size_t first, count; /* which tests */
};
void smoke_order_encode(const struct smoke_order *order, struct buf *out);
/* Also parses the description. */
bool smoke_order_decode(struct span bytes, struct arena *arena, struct smoke_order *order,
                        struct err *err);
