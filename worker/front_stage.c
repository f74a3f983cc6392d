#include "front_stage.h"
#include "base/env.h"
#include "graph/front.h"
#include "net/protocol.h"
#include <fcntl.h>
#include <unistd.h>

/* Where a site (observe/site.h) remembers digests. */
#define MEMO FRONT_HOME "/cache/v1.digests"
enum { MOST_BLOBS = 1 << 16 };

/* The link takes the place of a reserved file, so no link of the stage's leads to it. */
static bool add_link(struct workspace *space, const struct exposure *link, struct err *err)
{
    const char *place = arena_printf(space->arena, "%s%s", space->root, link->path);
    return workspace_reserve(space, link->path, false, err) &&
           ((unlink(place) == 0 && symlink(link->link_target, place) == 0) ||
            err_errno(err, "cannot lay out '%s'", link->path));
}

static bool show_toolkit(const struct toolkit *toolkit, struct sandbox *sandbox,
                         struct workspace *space, struct err *err)
{
    EACH (shown, &toolkit->exposures)
        if (!(shown->link_target
                  ? add_link(space, shown, err)
                  : sandbox_mount(sandbox, space, MOUNT_READ, shown->source, shown->path, err)))
            return false;
    EACH (entry, &toolkit->env)
        env_set(space->arena, &space->env, env_name(space->arena, *entry), strchr(*entry, '=') + 1);
    strs_add(space->arena, &sandbox->launcher, toolkit->front);
    /* rnvcc hands its tools their watcher through /proc. */
    return sandbox_mount(sandbox, space, MOUNT_PROCESSES, NULL, "/proc", err);
}

/* It is megabytes of zeros, but for a page here and there. */
static bool add_memo(struct workspace *space, struct span memo, struct err *err)
{
    static const char zeros[4096];
    if (!workspace_reserve(space, MEMO, false, err))
        return false;
    FD(fd, open(arena_printf(space->arena, "%s" MEMO, space->root), O_WRONLY | O_CLOEXEC));
    for (size_t at = 0, n; at < memo.n; at += n) {
        n = memo.n - at < sizeof zeros ? memo.n - at : sizeof zeros;
        if (memcmp(memo.at + at, zeros, n) != 0 && pwrite(fd, memo.at + at, n, (off_t)at) < 0)
            return err_errno(err, "cannot lay out '%s'", MEMO);
    }
    return true;
}

/* Spares rnvcc the hashing of the tools, and the stage their upload. */
static bool tell_of_tools(const struct toolchains *toolchains, struct workspace *space,
                          struct err *err)
{
    BUF(ids);
    put_digests(&ids, &toolchains->ids);
    return workspace_add(space, FRONT_TOOLS, buf_span(&ids), err) &&
           add_memo(space, toolchains->memo, err);
}

/* Line information records the times of sources, and a posted file has none. */
static void clear_time(void *context, const char *path, const struct stat *status)
{
    (void)context, (void)status;
    utimensat(AT_FDCWD, path, (struct timespec[2]){ 0 }, AT_SYMLINK_NOFOLLOW);
}

static bool take_blobs(struct workspace *space, struct digests *blobs, struct err *err)
{
    VIEW(file);
    struct stat status;
    FD(fd, openat(space->output_dirs.at[FRONT_OUTPUT_BLOBS], path_base(FRONT_BLOBS),
                  O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || !view_fd(&file, fd))
        return true;
    struct wire in = { file.bytes, false };
    while (in.rest.n) {
        if (file.bytes.n > MOST_MESSAGE_BYTES / 2 || blobs->n > MOST_BLOBS)
            return err_set(err, ERR_LIMIT,
                           "the compile's files are past the limit of %d MiB or %d files",
                           MOST_MESSAGE_BYTES >> 21, MOST_BLOBS);
        if (!store_put(space->store, get_bytes(&in), LIST_ADD(space->arena, blobs), err))
            return false;
    }
    return wire_end(&in, "the files of a posted compile", err);
}

bool front_stage_run(const struct toolchains *toolchains, struct sandbox *sandbox,
                     struct workspace *space, struct result *result, struct digests *blobs,
                     struct err *err)
{
    const struct toolkit *toolkit = NULL;
    EACH (own, &toolchains->toolkits)
        if (text_is(own->trait, front_toolkit(space->stage)))
            toolkit = own;
    if (!toolkit || space->stage->outputs.n != FRONT_OUTPUTS)
        return err_set(err, ERR_INVALID, "this is no front stage for a toolkit of the worker's");
    if (!workspace_build(space, err) || !tell_of_tools(toolchains, space, err) ||
        !show_toolkit(toolkit, sandbox, space, err))
        return false;
    dir_walk(arena_printf(space->arena, "%s%s", space->root, space->dir), clear_time, NULL);
    if (!sandbox_run(sandbox, space, result, err))
        return false;
    /* Whatever else nvcc has written is of no account. */
    result->needs_client = false;
    return take_blobs(space, blobs, err);
}
