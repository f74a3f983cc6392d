#include "compile/fleet.h"
#include "graph/front.h"
#include <stdlib.h>

static int by_version(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static struct strs collect(const json_t *workers, const char *member, const char *prefix,
                           struct arena *arena)
{
    struct strs found = { 0 };
    size_t i, j;
    const json_t *worker, *item;
    json_array_foreach (workers, i, worker)
        json_array_foreach (json_object_get(worker, member), j, item) {
            const char *text = json_string_value(item) ?: "";
            if (text_starts(text, prefix) && !strs_has(&found, text) &&
                !text_is(json_member_text(worker, "state"), "draining"))
                strs_add(arena, &found, arena_strdup(arena, text));
        }
    if (found.n)
        qsort(found.at, found.n, sizeof *found.at, by_version);
    return found;
}

struct fleet fleet_survey(const struct request *request, struct arena *arena)
{
    const struct server *server = request->context;
    JSON(farm, scheduler_describe(server->scheduler, request->token.team));
    const json_t *workers = json_object_get(farm, "workers");
    return (struct fleet){ collect(workers, "traits", TOOLKIT_TRAIT, arena),
                           collect(workers, "gpus", "sm_", arena) };
}

const char *fleet_version(struct arena *arena, const char *toolkit)
{
    toolkit += strlen(TOOLKIT_TRAIT);
    return arena_copy(arena, toolkit, strcspn(toolkit, " "));
}

/* "12.1" is not the start of 12.10. */
static bool version_fits(const char *version, const char *wanted)
{
    return !*wanted || (text_starts(version, wanted) && strchr(".", version[strlen(wanted)]));
}

static uint64_t affinity(const char *toolkit, const struct digest *post)
{
    BUF(both);
    put_text(&both, toolkit);
    put_digest(&both, post);
    struct digest digest = digest_of(buf_span(&both));
    return digest_number(&digest);
}

const char *fleet_choose(const struct fleet *fleet, const char *version, bool needs_sass,
                         const struct digest *post, struct arena *arena, struct err *err)
{
    const char *best = NULL;
    struct strs versions = { 0 };
    bool has_version = false;
    EACH (toolkit, &fleet->toolkits) {
        const char *own = fleet_version(arena, *toolkit);
        if (!strs_has(&versions, own))
            strs_add(arena, &versions, own);
        has_version |= version_fits(own, version);
        if (version_fits(own, version) && (!needs_sass || text_ends(*toolkit, TOOLKIT_SASS)) &&
            (!best || !text_is(own, fleet_version(arena, best)) ||
             affinity(*toolkit, post) > affinity(best, post)))
            best = *toolkit;
    }
    if (!versions.n)
        err_set(err, ERR_NO_WORKER,
                "no worker takes posted compiles; one needs nvcc, gcc and bubblewrap");
    else if (!has_version)
        err_set(err, ERR_NO_WORKER, "no worker has CUDA %s; the farm has %s", version,
                strs_join(arena, &versions, ", "));
    else if (!best)
        err_set(
            err, ERR_NO_WORKER,
            "SASS needs cuobjdump and nvdisasm, and no worker has them beside its nvcc or in PATH");
    return best;
}

json_t *fleet_describe(const struct fleet *fleet)
{
    ARENA(arena);
    json_t *toolkits = json_array(), *last = NULL;
    EACH (toolkit, &fleet->toolkits) {
        const char *version = fleet_version(&arena, *toolkit);
        if (!last || !text_is(version, json_member_text(last, "version")))
            json_array_append_new(toolkits, last = json_pack("{s:o,s:b}", "version",
                                                             json_text(version), "sass", false));
        if (text_ends(*toolkit, TOOLKIT_SASS))
            json_object_set_new(last, "sass", json_true());
    }
    return json_pack("{s:o,s:o}", "toolkits", toolkits, "gpus", json_texts(&fleet->gpus));
}
