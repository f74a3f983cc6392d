/* sandbox.h: runs a stage's tool with its workspace as the whole file system.
 * It has no network, sees no other process, and is killed when it passes a limit. */
#pragma once
#include "graph/workspace.h"
#include "syscall_filter.h"
#include "warden/order.h"

struct limits {
    uint64_t seconds, memory, processes, disk, messages;
};

struct sandbox {
    struct limits limits;
    /* Set by sandbox_init. */
    const struct sandbox_kind *kind;
    const char *program, *loader;
    uint64_t landlock_abi;
    struct span filters[FILTER_USES];

    /* The rest is for one run, and may be left zeroed. */
    struct mounts mounts;
    struct strs launcher; /* the start of the command, before the stage's own */
    int input;
    /* Called every 10 to 100 ms; false cancels the run. It may take what has been captured. */
    bool (*keep_going)(void *context, struct workspace *space, struct capture *capture);
    void *context;
};

/* One run, as a kind of sandbox prepares it. */
struct launch {
    /* Given: the job. The writable folders are in the workspace. */
    struct strs command, writable;
    const char *dir;
    /* To fill in: how to start it. The caller closes the shared descriptors. */
    struct proc proc;
};

struct sandbox_kind {
    const char *name;
    const char *trait; /* that a worker with it offers; may be NULL */
    /* Proves that it works here. The error says how to mend it. */
    bool (*open)(struct sandbox *sandbox, struct arena *arena, const char *data_dir,
                 struct err *err);
    bool (*prepare)(const struct sandbox *sandbox, struct workspace *space, struct launch *launch,
                    struct err *err);
    /* After the process has ended with `status`: whether the job itself gave that. */
    bool (*conclude)(const struct launch *launch, int status);
};
extern const struct sandbox_kind sandbox_bubblewrap, sandbox_landlock;

/* Whether `name` is "auto" or the name of a kind. */
bool sandbox_is_choice(const char *name);
/* Takes the first kind that fits `choice` and works here. `data_dir` is absolute. */
bool sandbox_init(struct sandbox *sandbox, const char *choice, struct arena *arena,
                  const char *data_dir, struct err *err);
/* Adds to what a built workspace shows. `source` is NULL for the kinds that take none. */
bool sandbox_mount(struct sandbox *sandbox, struct workspace *space, enum mount_kind kind,
                   const char *source, const char *path, struct err *err);
/* Fails with ERR_LIMIT, ERR_CANCELLED or a fault of the machine. A tool's own error is a result. */
bool sandbox_run(struct sandbox *sandbox, struct workspace *space, struct result *result,
                 struct err *err);
