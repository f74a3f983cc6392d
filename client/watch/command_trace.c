/* trace: where the last build's time went, in words and as a file. */
#include "ctl/command.h"
#include "watch/trace_file.h"
#include "watch/words.h"
#include <stdlib.h>

enum { SLOWEST_SHOWN = 5, LONGEST_GAP_S = 7 * 86400 };

static const struct {
    const char *key, *name, *advice;
} limits[LIMITS] = {
    [LIMIT_CORES] = { "cores", "this machine's cores",
                      "Preprocessing and local work filled them. More workers or jobs will not "
                      "help; more cores will." },
    [LIMIT_NETWORK] = { "network", "the network",
                        "Calls waited for their files to travel. Tools and headers are sent only "
                        "once, so the next build may send much less." },
    [LIMIT_FARM] = { "farm", "the farm",
                     "Stages waited for a worker. More workers will help; 'rnvcc top' shows who "
                     "else uses them." },
    [LIMIT_JOBS] = { "jobs", "too few jobs",
                     "The cores, the network and the farm mostly had room to spare. Raise the "
                     "build's -j, or split its slowest files." },
};

/* Adds to an object's member. */
static void tally(json_t *object, const char *name, uint64_t amount)
{
    if (amount)
        json_object_set_new(object, name,
                            json_integer(json_member_number(object, name) + (json_int_t)amount));
}

static int by_slowness(const void *left, const void *right)
{
    const struct journal_entry *const *a = left, *const *b = right;
    return ((*a)->ms < (*b)->ms) - ((*a)->ms > (*b)->ms) ?: (*a > *b) - (*a < *b);
}

static json_t *describe_call(const struct journal_entry *call)
{
    const struct lap *longest = NULL;
    EACH (lap, &call->timeline)
        if (!longest || lap->ended - lap->began > longest->ended - longest->began)
            longest = lap;
    return json_pack("{s:o,s:o,s:o,s:s,s:I,s:o?}", "files", json_text(call->files), "dir",
                     json_text(call->dir), "job", json_text(call->job), "route",
                     route_name(call->route), "ms", (json_int_t)call->ms, "longest",
                     longest ? json_pack("{s:s,s:o,s:I}", "name", lap_name(longest), "target",
                                         json_text(longest->target), "ms",
                                         (json_int_t)(longest->ended - longest->began))
                             : NULL);
}

static json_t *describe_slowest(const struct journal *calls)
{
    ARENA(arena);
    struct LIST_OF(const struct journal_entry *) sorted = { 0 };
    json_t *slowest = json_array();
    EACH (call, calls)
        if (call->route != ROUTE_PASSTHROUGH)
            *LIST_ADD(&arena, &sorted) = call;
    if (sorted.n)
        qsort(sorted.at, sorted.n, sizeof *sorted.at, by_slowness);
    for (size_t i = 0; i < sorted.n && i < SLOWEST_SHOWN; i++)
        json_array_append_new(slowest, describe_call(sorted.at[i]));
    return slowest;
}

/* A shared run is another call's work. */
static json_t *describe_work(const struct journal *calls)
{
    json_t *work = json_object();
    EACH (call, calls)
        EACH (lap, &call->timeline) {
            if (lap->kind == LAP_SHARED)
                continue;
            tally(work, lap_wait_name(lap), lap->taken - lap->asked);
            tally(work, "set-up", lap->began - lap->taken);
            tally(work, lap_name(lap), lap->ended - lap->began);
        }
    return work;
}

static json_t *describe(const struct last_build *build)
{
    json_t *routes = json_object(), *limited = json_object();
    uint64_t sent = 0, received = 0;
    for (enum route route = 0; route < ROUTES; route++)
        json_object_set_new(routes, route_name(route), json_integer(0));
    EACH (call, &build->calls) {
        tally(routes, route_name(call->route), 1);
        sent += call->sent;
        received += call->received;
    }
    for (enum limit limit = 0; limit < LIMITS; limit++)
        json_object_set_new(limited, limits[limit].key,
                            json_integer((json_int_t)build->limited_ms[limit]));
    return json_pack("{s:I,s:I,s:o,s:I,s:I,s:s,s:o,s:I,s:o,s:{s:I,s:I},s:o}", "began_ms",
                     (json_int_t)build->began_ms, "wall_ms", (json_int_t)build->ms, "calls", routes,
                     "most_calls_at_once", (json_int_t)build->most_at_once, "cores",
                     (json_int_t)build->cores, "limit", limits[build->limit].key, "limited_ms",
                     limited, "idle_ms", (json_int_t)build->idle_ms, "work_ms",
                     describe_work(&build->calls), "bytes", "sent", (json_int_t)sent, "received",
                     (json_int_t)received, "slowest", describe_slowest(&build->calls));
}

static const char *duration_of(struct arena *arena, const json_t *object)
{
    return words_duration(arena, (uint64_t)json_member_number(object, "ms"));
}

static void print_calls(struct arena *arena, const struct last_build *build, const json_t *facts)
{
    struct strs routes = { 0 };
    const char *name;
    const json_t *count;
    json_object_foreach (json_object_get(facts, "calls"), name, count)
        if (json_integer_value(count))
            strs_add(arena, &routes,
                     arena_printf(arena, "%lld %s", json_integer_value(count), name));
    printf(
        "The last build began at %s and took %s.\nIt made %s (%s), at most %lu at once, on %s.\n",
        words_moment(arena, "%F %T", build->began_ms), words_duration(arena, build->ms),
        words_count(arena, build->calls.n, "call"), strs_join(arena, &routes, ", "),
        build->most_at_once ?: 1, words_count(arena, build->cores, "core"));
}

static void print_limits(struct arena *arena, const struct last_build *build)
{
    bool was_idle =
        build->limit == LIMIT_JOBS && build->idle_ms * 2 > build->limited_ms[LIMIT_JOBS];
    printf("\nIt was limited by %s.\n%s\n", limits[build->limit].name,
           was_idle
               ? "For much of the time no call was running: the build was busy with other work."
               : limits[build->limit].advice);
    for (enum limit limit = 0; limit < LIMITS; limit++)
        printf("  %-22s %12s %4u%%\n", limits[limit].name,
               words_duration(arena, build->limited_ms[limit]),
               words_percent(build->limited_ms[limit], build->ms));
}

static void print_slowest(struct arena *arena, const json_t *facts)
{
    size_t i;
    const json_t *call;
    printf("\nSlowest files\n");
    json_array_foreach (json_object_get(facts, "slowest"), i, call) {
        const json_t *longest = json_object_get(call, "longest");
        const char *target = command_printable(arena, json_member_text(longest, "target"));
        printf("  %12s  %s (%s", duration_of(arena, call),
               command_printable(arena, json_member_text(call, "files")),
               json_member_text(call, "route"));
        if (json_is_object(longest))
            printf("; %s in %s%s%s", duration_of(arena, longest), json_member_text(longest, "name"),
                   *target ? " for " : "", target);
        printf(")\n");
    }
}

static void print_work(struct arena *arena, const json_t *facts)
{
    const char *name, *heading = "\nSummed over all calls\n";
    const json_t *ms, *bytes = json_object_get(facts, "bytes");
    json_object_foreach (json_object_get(facts, "work_ms"), name, ms) {
        printf("%s  %-22s %12s", heading, name,
               words_duration(arena, (uint64_t)json_integer_value(ms)));
        if (text_matches(name, STRS("upload", "download")))
            printf("  %.2f MB",
                   (double)json_member_number(bytes, *name == 'u' ? "sent" : "received") / 1e6);
        printf("\n");
        heading = "";
    }
}

bool command_trace(struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    bool as_json = false;
    const char *path = NULL;
    uint64_t gap_s = 5;
    const struct command_spec spec = {
        "rnvcc trace [-o FILE] [--gap SECONDS] [--json]",
        "Names the last build's slowest files, and what limited it: this machine's cores,\n"
        "the network, the farm, or too few jobs.",
        (const struct option_spec[]){
            { "-o", "FILE", "also write a trace, for ui.perfetto.dev", .text = &path },
            { "--gap", "SECONDS", "a longer pause between calls parts two builds (5)",
              .number = &gap_s },
            JSON_OPTION(&as_json),
            { 0 } },
        OPERANDS_NONE
    };
    struct last_build build;
    if (!command_begin(invocation, &spec, NULL))
        return false;
    if (gap_s > LONGEST_GAP_S)
        options_refuse(&spec, "--gap takes 0 to %d seconds", LONGEST_GAP_S);
    struct journal journal = journal_read(&invocation->settings, arena);
    if (!last_build_find(&build, &journal, gap_s * 1000,
                         stats_open(&invocation->settings)[COUNT_ZEROED_MS], arena))
        return err_set(&invocation->err, ERR_NOT_FOUND,
                       "there is no build to trace: no call through rnvcc has compiled anything");
    if (path && !trace_file_write(&build, path, &invocation->err))
        return false;
    JSON(facts, describe(&build));
    if (as_json) {
        json_print(facts);
        return true;
    }
    print_calls(arena, &build, facts);
    print_limits(arena, &build);
    print_slowest(arena, facts);
    print_work(arena, facts);
    if (path)
        printf("\nOpen %s at ui.perfetto.dev.\n", command_printable(arena, path));
    return true;
}
