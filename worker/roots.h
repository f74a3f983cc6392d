/* roots.h: the folders in which stages are laid out. Making and removing a tool's subfolders costs
 * more than all else that a worker does for a small stage, so a compile's are kept, with no file in
 * them, for the next stage that needs just the same ones. */
#pragma once
#include "base/thread.h"
#include "graph/workspace.h"

enum { MOST_SPARE_ROOTS = 256 };

/* Starts with `dir` and `lock` set, and the rest zeroed. */
struct roots {
    const char *dir;
    pthread_mutex_t lock;
    struct spare_root {
        struct digest shape; /* unset in an empty cell */
        char name[8];
    } spares[MOST_SPARE_ROOTS];
    size_t next;
};

/* Sets the root of a workspace that has its stage. */
bool roots_take(struct roots *roots, struct workspace *space, struct err *err);
/* In place of workspace_release. Only the root of a stage that `ended_well` is kept. */
void roots_give_back(struct roots *roots, struct workspace *space, bool ended_well);
