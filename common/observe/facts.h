/* facts.h: what a run depended on, in a form that can be checked again without running it. */
#pragma once
#include "base/map.h"
#include "base/wire.h"
#include "observe/site.h"

/* These numbers are stored: append only. */
enum fact_kind {
    FACT_ABSENT,
    FACT_PRESENT, /* something other than a directory */
    FACT_FILE,    /* a file's contents */
    FACT_CODE,    /* the same, for a program or a library */
    FACT_DIR,
    FACT_LISTING,
    FACT_REAL_PATH,
    FACT_MODIFIED,
    FACT_SEARCH, /* where PATH finds a program */
    FACT_VARIABLE,
    FACT_ENVIRONMENT, /* all of it, for a script may read any part */
    FACT_KINDS
};

struct fact {
    enum fact_kind kind;
    const char *subject; /* with the base directory's shared name */
    struct digest value;
    uint64_t stamp; /* while a file keeps it, its contents need no hashing */
};

struct facts {
    struct arena *arena;
    const struct site *site;
    struct LIST_OF(struct fact) list;
    struct map known;
    /* Why the facts may not be the whole story; NULL if they are. */
    const char *doubt;
};

/* Adds what is true of `subject` now. */
void facts_learn(struct facts *facts, enum fact_kind kind, const char *subject);
/* Adds whichever of FACT_ABSENT, FACT_PRESENT and FACT_DIR holds, and gives that kind. */
enum fact_kind facts_learn_presence(struct facts *facts, const char *path);
/* Adds a file's contents, which a tool read some time after `since_ns`. `version` is what
 * sighting_version gave then, or 0. */
void facts_learn_contents(struct facts *facts, enum fact_kind kind, const char *path,
                          uint64_t version, int64_t since_ns);
/* Finds a program along `search`, a PATH that ends in this process's own. NULL if there is none. */
const char *facts_learn_program(struct facts *facts, const char *name, const char *search);
void facts_merge(struct facts *facts, const struct facts *more);
PRINTF_LIKE(2) void facts_doubt(struct facts *facts, const char *format, ...);

void facts_encode(struct facts *facts, struct buf *out);
/* Checks encoded facts. Gives NULL if all hold, or else says which does not.
 * With `into`, which then borrows the bytes, it also collects them with this machine's stamps. */
const char *facts_check(struct span encoded, const struct site *site, struct arena *arena,
                        struct facts *into);
