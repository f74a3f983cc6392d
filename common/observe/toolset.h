/* toolset.h: all that a tool needs in order to run, found by watching it run once.
 * Tools are known by their contents, never by a version string. */
#pragma once
#include "base/store.h"
#include "observe/observe.h"

struct toolset {
    const char *program; /* a path */
    /* For a host compiler: its flags, less the files and -c. Empty for NVIDIA's tools. */
    struct strs host_flags;
    const struct strs *env;
    const char *scratch;
    int64_t since_ns;

    /* `arena` and `site` are set by the caller. With a doubt, the tool cannot travel. */
    struct facts facts;
};

/* Fills in the facts, from `cache` while they hold. */
void toolset_learn(struct toolset *toolset, const struct store *cache);
/* Whether a program or library of the tool has a name that starts so. */
bool toolset_has(const struct toolset *toolset, const char *name_prefix);
