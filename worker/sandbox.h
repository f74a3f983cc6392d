/* sandbox.h: runs a stage's tool with its workspace as the whole file system.
 * It has no network, sees no other process, and is killed when it passes a limit. */
#pragma once
#include "graph/workspace.h"

struct limits {
    uint64_t seconds, memory, processes, disk, messages;
};

struct sandbox {
    const char *bwrap;
    struct limits limits;
    /* Called about every 10 ms; false cancels the run. May be NULL. */
    bool (*keep_going)(void *context, struct workspace *space);
    void *context;
};

/* Finds bubblewrap and proves that it works here. The error says how to mend it. */
bool sandbox_init(struct sandbox *sandbox, struct arena *arena, struct err *err);
/* Fails with ERR_LIMIT, ERR_CANCELLED or a fault of the machine. A tool's own error is a result. */
bool sandbox_run(const struct sandbox *sandbox, struct workspace *space, struct result *result,
                 struct err *err);
