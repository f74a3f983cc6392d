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

    /* The rest is for one run, and may be left zeroed. */
    struct strs mounts;
    struct strs launcher; /* the start of the command, before the stage's own */
    int input;
    /* Called about every 10 ms; false cancels the run. It may take what has been captured. */
    bool (*keep_going)(void *context, struct workspace *space, struct capture *capture);
    void *context;
};

/* Finds bubblewrap and proves that it works here. The error says how to mend it. */
bool sandbox_init(struct sandbox *sandbox, struct arena *arena, struct err *err);
/* Adds one of bubblewrap's mounts to a built workspace. `source` is NULL if it takes none. */
bool sandbox_mount(struct sandbox *sandbox, struct workspace *space, const char *option,
                   const char *source, const char *path, struct err *err);
/* Fails with ERR_LIMIT, ERR_CANCELLED or a fault of the machine. A tool's own error is a result. */
bool sandbox_run(struct sandbox *sandbox, struct workspace *space, struct result *result,
                 struct err *err);
