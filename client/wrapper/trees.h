/* trees.h: describes some of this machine's files so that a stage finds them at the same paths. */
#pragma once
#include "base/resolver.h"
#include "wrapper/call.h"

struct tree_builder {
    struct call *call;
    struct tree tree;
    struct resolver resolver;
    struct map added;
};

/* Each adds the file with the links that lead to it, and notes the facts that it rests on.
 * A file that is not there is left out. `path` may have the base directory's shared name. */
void tree_add_contents(struct tree_builder *builder, const char *path);
void tree_add_code(struct tree_builder *builder, const char *path);
/* Also puts its directory in the library path of `env`. */
void tree_add_library(struct tree_builder *builder, const char *path, struct strs *env);
/* Under a base directory the time is 0. */
void tree_add_placeholder(struct tree_builder *builder, const char *path);
void tree_add_dir(struct tree_builder *builder, const char *path);
/* A file with neither contents nor size, and a time that is not its own. */
void tree_add_invention(struct tree_builder *builder, const char *path, uint64_t modified_s);
/* Also sets what the tool needs in `env`, which is all that leaves this machine of its own. */
void tree_add_toolset(struct tree_builder *builder, const struct toolset *toolset,
                      struct strs *env);
/* Puts the tree in the cache. An empty one has no id. */
bool tree_finish(struct tree_builder *builder, struct digest *id, struct err *err);
