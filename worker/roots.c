#include "roots.h"
#include <stdio.h>

static void put_dirs(struct buf *out, const struct stage_files *files)
{
    ARENA(arena);
    put_number(out, files->n);
    EACH (file, files)
        put_text(out, path_dir(&arena, file->path));
}

/* All that decides which folders a workspace has. */
static struct digest shape_of(const struct stage *stage)
{
    BUF(bytes);
    put_text(&bytes, stage->dir);
    for (size_t i = 0; i < STAGE_TREES; i++)
        put_digest(&bytes, &stage->trees[i]);
    put_dirs(&bytes, &stage->inputs);
    put_dirs(&bytes, &stage->outputs);
    return digest_of(buf_span(&bytes));
}

/* Other stages get folders for what the worker mounts, and a stage's sources seldom come again. */
static bool is_worth_keeping(const struct stage *stage)
{
    return stage->tool >= TOOL_CUDAFE && stage->tool <= TOOL_ASSEMBLE &&
           !digest_is_set(&stage->trees[TREE_SOURCES]) &&
           !digest_is_set(&stage->trees[TREE_QUOTED]);
}

static const char *take_spare(struct roots *roots, const struct workspace *space)
{
    struct digest shape = shape_of(space->stage);
    LOCKED(&roots->lock);
    for (struct spare_root *spare = roots->spares; spare < roots->spares + MOST_SPARE_ROOTS;
         spare++)
        if (digest_equal(&spare->shape, &shape)) {
            spare->shape = (struct digest){ 0 };
            return path_join(space->arena, roots->dir, spare->name);
        }
    return NULL;
}

bool roots_take(struct roots *roots, struct workspace *space, struct err *err)
{
    const char *spare = is_worth_keeping(space->stage) ? take_spare(roots, space) : NULL;
    space->root = spare && path_real(space->arena, spare)
                      ? path_real(space->arena, spare)
                      : dir_make_unique(space->arena, roots->dir, "", err);
    return space->root;
}

/* Takes an empty cell if there is one. Gives the root that had to make room, or NULL. */
static const char *keep(struct roots *roots, const struct workspace *space)
{
    struct digest shape = shape_of(space->stage);
    LOCKED(&roots->lock);
    struct spare_root *cell = roots->spares, *end = cell + MOST_SPARE_ROOTS;
    while (cell < end && digest_is_set(&cell->shape))
        cell++;
    const char *evicted = NULL;
    if (cell == end) {
        cell = &roots->spares[roots->next++ % MOST_SPARE_ROOTS];
        evicted = path_join(space->arena, roots->dir, cell->name);
    }
    cell->shape = shape;
    snprintf(cell->name, sizeof cell->name, "%s", path_base(space->root));
    return evicted;
}

void roots_give_back(struct roots *roots, struct workspace *space, bool ended_well)
{
    if (ended_well && is_worth_keeping(space->stage) && workspace_empty(space))
        space->root = keep(roots, space);
    workspace_release(space);
}
