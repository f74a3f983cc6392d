/* workspace.h: a stage's files, laid out under one directory as the client had them.
 * A worker makes that directory the sandbox's root; a client lays it over its own files. Paths and
 * links from a stage never lead outside it. */
#pragma once
#include "base/map.h"
#include "base/proc.h"
#include "graph/stage.h"

struct workspace {
    struct arena *arena;
    const struct stage *stage;
    const struct store *store;
    const char *root; /* empty, or as workspace_empty left it */
    /* Only for a run on the client: paths of blobs that are not in the store, by digest. */
    const struct map *own_files;

    /* Set by workspace_build. Paths are as the tool sees them, with no links in them. */
    const char *dir;
    struct strs writable; /* none lies in another */
    struct strs files, env;
    struct map dirs;
    struct LIST_OF(int) output_dirs;
    size_t files_before;
    bool announced;
};
#define WORKSPACE_TEMPORARY "/.rnvcc/tmp"

/* Fails with ERR_MISSING if the store lacks a blob. */
bool workspace_build(struct workspace *space, struct err *err);
/* Adds a file of the caller's own. */
bool workspace_add(struct workspace *space, const char *path, struct span bytes, struct err *err);
/* Makes an empty file or directory to mount something on. Fails if a link is in its path. */
bool workspace_reserve(struct workspace *space, const char *path, bool is_dir, struct err *err);
/* True once, when the FILTER_EARLY output looks complete. It is then in the store. */
bool workspace_take_early(struct workspace *space, struct preview *preview);
/* Disk space in use where the tool can write. */
uint64_t workspace_usage(const struct workspace *space);
/* Puts the outputs in the store. Fails if the tool's end was its machine's doing. */
bool workspace_collect(struct workspace *space, const struct capture *capture,
                       struct result *result, struct err *err);
/* Leaves only the folders that the tool could not write in. False if more may be left. */
bool workspace_empty(struct workspace *space);
/* Removes the directory. */
void workspace_release(struct workspace *space);
