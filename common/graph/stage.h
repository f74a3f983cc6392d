/* stage.h: one run of one tool, the unit of caching, scheduling and retry.
 * A stage states all that the tool can see, so its digest names its result. */
#pragma once
#include "base/store.h"
#include "base/wire.h"
#include "graph/tree.h"

/* These numbers cross the wire and index stored counters: append only. */
enum tool {
    TOOL_PREPROCESS,
    TOOL_CUDAFE,
    TOOL_CICC,
    TOOL_PTXAS,
    TOOL_FATBINARY,
    TOOL_HOST,
    TOOL_ASSEMBLE,
    TOOL_SMOKE, /* a module and its tests, for the worker's own runner */
    TOOL_RUN,   /* a program of the user's */
    TOOL_FRONT, /* a client's part of a posted compile, with the worker's own toolkit */
    TOOLS
};
const char *tool_name(enum tool tool);

/* What happens to a file between the tool and the store. See filter.h. */
enum filter {
    FILTER_NONE,
    FILTER_DISCARD,   /* an output that nothing reads */
    FILTER_EARLY,     /* an output that is announced as soon as it looks complete */
    FILTER_NO_BODIES, /* an output without its device code */
    FILTER_HOLLOW,    /* an output without its fatbin */
    FILTER_SPLICE,    /* an input whose fatbin goes into the earlier input of the same path */
    FILTERS
};

struct stage_file {
    const char *path; /* as the tool names it */
    enum filter filter;
    struct digest id; /* inputs only */
};
struct stage_files LIST_OF(struct stage_file);

enum stage_tree {
    TREE_TOOLS,
    TREE_SOURCES, /* sources, or placeholders for them, that reach the output */
    TREE_QUOTED,  /* files that only shape the messages */
    STAGE_TREES
};

struct stage {
    enum tool tool;
    const char *processor, *dir;
    struct strs argv, env;
    struct digest trees[STAGE_TREES];
    struct stage_files inputs, outputs;
    /* With TREE_QUOTED, these only shape the messages: a silent result holds for any of them. */
    bool terminal;
    struct strs display_env;
    struct {
        const char *name; /* as a worker offers it */
        const char *sanitizer;
        uint64_t seconds;
    } gpu;
};
/* What `display_env` has besides a locale. The second kind matters only on a terminal. */
#define COLOUR_VARIABLES "GCC_COLORS", "EDG_COLORS", "NOCOLOR", "GCC_URLS", "TERM_URLS"
#define TERMINAL_VARIABLES "TERM", "COLORTERM", "NO_COLOR", "COLUMNS"
/* Such a stage is never cached, shared or tried again. */
bool stage_uses_gpu(const struct stage *stage);
/* The exit status of a run in which the sanitizer found errors. */
enum { SANITIZER_FOUND = 86 };

void stage_encode(const struct stage *stage, struct buf *out);
void stage_decode(struct wire *in, struct arena *arena, struct stage *stage);
struct digest stage_key(const struct stage *stage);
/* Adds the blobs that the stage names itself, its trees and its inputs, unless they are listed. */
void stage_list_blobs(const struct stage *stage, struct arena *arena, struct digests *ids);
/* Adds the entries of all its trees. */
bool stage_read_trees(const struct stage *stage, const struct store *store, struct arena *arena,
                      struct tree *all, struct err *err);

/* What a stage with a FILTER_EARLY output tells while it still runs. */
struct preview {
    struct digest early; /* that output, which is in the store */
    struct digest last;  /* its last output, if that is short and written already; not stored */
};

struct result {
    int status; /* the tool's exit status */
    /* The tool wanted a file that the stage does not name, so only the client can run it. */
    bool needs_client;
    struct span out, errors;
    struct digests outputs; /* one for each of the stage's; unset if it was not written */
    uint64_t ms, peak_memory;
    const char *worker;
};

bool result_ok(const struct result *result);
void result_encode(const struct result *result, struct buf *out);
void result_decode(struct wire *in, struct arena *arena, struct result *result);
/* Keeps only successes: a failure may be the machine's. */
void result_save(const struct store *store, const struct stage *stage, const struct result *result);
/* A result whose blob is gone is a miss. */
bool result_find(const struct store *store, const struct stage *stage, struct arena *arena,
                 struct result *result);
