#include "compile/fleet.h"
#include "graph/front.h"
#include "graph/traits.h"
#include <stdlib.h>

static int by_version(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static bool has_traits(const json_t *worker, const struct strs *needed)
{
    size_t i, found = 0;
    const json_t *trait;
    json_array_foreach (json_object_get(worker, "traits"), i, trait)
        found += strs_has(needed, json_string_value(trait));
    return found >= needed->n;
}

static void collect(const json_t *texts, const char *prefix, size_t longest, struct arena *arena,
                    struct strs *found)
{
    size_t i;
    const json_t *text;
    json_array_foreach (texts, i, text)
        if (text_starts(json_string_value(text), prefix) && json_string_length(text) <= longest &&
            !strs_has(found, json_string_value(text)))
            strs_add(arena, found, arena_strdup(arena, json_string_value(text)));
}

static void sort(struct strs *list)
{
    if (list->n)
        qsort(list->at, list->n, sizeof *list->at, by_version);
}

struct fleet fleet_survey(const struct server *server, const char *team, struct arena *arena)
{
    JSON(farm, scheduler_describe(server->scheduler, team));
    struct strs needed = stage_traits(&(struct stage){ .tool = TOOL_FRONT }, arena);
    struct fleet fleet = { 0 };
    size_t i;
    const json_t *worker;
    json_array_foreach (json_object_get(farm, "workers"), i, worker) {
        if (text_is(json_member_text(worker, "state"), "draining"))
            continue;
        collect(json_object_get(worker, "gpus"), "sm_", SIZE_MAX, arena, &fleet.gpus);
        if (has_traits(worker, &needed))
            collect(json_object_get(worker, "traits"), TOOLKIT_TRAIT, LONGEST_TOOLKIT, arena,
                    &fleet.toolkits);
    }
    sort(&fleet.toolkits);
    sort(&fleet.gpus);
    return fleet;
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
                "no worker takes posted compiles; one needs nvcc and gcc of its own");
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
