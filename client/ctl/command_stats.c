/* stats and explain: what became of the user's calls. */
#include "base/clock.h"
#include "ctl/command.h"
#include "home/journal.h"

static json_t *number(uint64_t value)
{
    return json_integer((json_int_t)value);
}

static json_t *describe_stages(const uint64_t *run, const uint64_t *reused)
{
    json_t *stages = json_object();
    for (enum tool tool = 0; tool <= TOOL_HOST; tool++)
        json_object_set_new(
            stages, tool_name(tool),
            json_pack("{s:o,s:o}", "run", number(run[tool]), "reused", number(reused[tool])));
    return stages;
}

static json_t *describe_counts(const uint64_t *counts, uint64_t cache_size, uint64_t cache_limit)
{
    json_t *calls = json_object(), *reasons = json_object();
    for (enum route route = 0; route < ROUTES; route++)
        json_object_set_new(calls, route_name(route), number(counts[COUNT_CALLS + route]));
    for (enum reason reason = REASON_NONE + 1; reason < REASONS; reason++)
        json_object_set_new(reasons, reason_table[reason].name,
                            number(counts[COUNT_REASONS + reason]));
    return json_pack(
        "{s:o,s:o,s:{s:o,s:o},s:o,s:f,s:{s:o,s:o,s:o},s:{s:o,s:o}}", "calls", calls, "stages",
        describe_stages(counts + COUNT_STAGES_RUN, counts + COUNT_STAGES_REUSED), "bytes", "sent",
        number(counts[COUNT_BYTES_SENT]), "received", number(counts[COUNT_BYTES_RECEIVED]),
        "reasons", reasons, "seconds_saved", (double)counts[COUNT_MS_SAVED] / 1000, "verify",
        "same", number(counts[COUNT_VERIFIED_SAME]), "different",
        number(counts[COUNT_VERIFIED_DIFFERENT]), "not_comparable",
        number(counts[COUNT_VERIFIED_UNSTABLE]), "cache", "bytes", number(cache_size), "limit",
        number(cache_limit));
}

static void print_counts(const uint64_t *counts, uint64_t cache_size, uint64_t cache_limit)
{
    printf("Calls\n");
    for (enum route route = 0; route < ROUTES; route++)
        printf("  %-20s %8lu\n", route_name(route), counts[COUNT_CALLS + route]);
    printf("%-22s %8s %8s\n", "Stages", "run", "reused");
    for (enum tool tool = 0; tool <= TOOL_HOST; tool++)
        printf("  %-20s %8lu %8lu\n", tool_name(tool), counts[COUNT_STAGES_RUN + tool],
               counts[COUNT_STAGES_REUSED + tool]);
    const char *heading = "Why work stayed on this machine\n";
    for (enum reason reason = REASON_NONE + 1; reason < REASONS; reason++)
        if (counts[COUNT_REASONS + reason]) {
            printf("%s  %-20s %8lu  %s\n", heading, reason_table[reason].name,
                   counts[COUNT_REASONS + reason], reason_table[reason].sentence);
            heading = "";
        }
    if (counts[COUNT_VERIFIED_SAME] || counts[COUNT_VERIFIED_DIFFERENT] ||
        counts[COUNT_VERIFIED_UNSTABLE])
        printf("Verified: %lu the same as nvcc, %lu different, %lu not comparable\n",
               counts[COUNT_VERIFIED_SAME], counts[COUNT_VERIFIED_DIFFERENT],
               counts[COUNT_VERIFIED_UNSTABLE]);
    printf("Sent %.2f MB, received %.2f MB\nCompile time saved by reuse: %.1f s\nCache: %.0f of "
           "%.0f MiB\n",
           (double)counts[COUNT_BYTES_SENT] / 1e6, (double)counts[COUNT_BYTES_RECEIVED] / 1e6,
           (double)counts[COUNT_MS_SAVED] / 1000, (double)cache_size / (1 << 20),
           (double)cache_limit / (1 << 20));
}

bool command_stats(struct invocation *invocation)
{
    bool as_json = false, zero = false;
    const struct command_spec spec = {
        "rnvcc stats [--json] [--zero]",
        "Counts this user's calls, their stages and the bytes moved.",
        (const struct option_spec[]){ JSON_OPTION(&as_json),
                                      { "--zero", NULL, "set all counts to 0", .flag = &zero },
                                      { 0 } },
        OPERANDS_NONE
    };
    uint64_t counts[COUNTERS];
    if (!command_begin(invocation, &spec, NULL))
        return false;
    _Atomic uint64_t *counters = stats_open(&invocation->settings);
    for (size_t i = 0; i < COUNTERS; i++) {
        if (zero)
            counters[i] = i == COUNT_ZEROED_MS ? (uint64_t)clock_wall_ms() : 0;
        counts[i] = counters[i];
    }
    const struct store_root *cache =
        settings_open_cache(&invocation->settings, invocation->arena, &invocation->err);
    uint64_t size = cache ? store_root_size(cache) : 0,
             limit = setting_number(&invocation->settings, SET_CACHE_SIZE);
    JSON(all, describe_counts(counts, size, limit));
    if (as_json)
        json_print(all);
    else if (!zero)
        print_counts(counts, size, limit);
    return true;
}

static json_t *describe_entry(const struct journal_entry *entry)
{
    return json_pack("{s:o,s:o,s:o,s:o,s:s,s:s,s:o,s:o,s:o,s:o,s:o}", "files",
                     json_text(entry->files), "dir", json_text(entry->dir), "began_ms",
                     number(entry->began_ms), "ms", number(entry->ms), "route",
                     route_name(entry->route), "reason", reason_table[entry->reason].name, "detail",
                     json_text(entry->detail), "miss", json_text(entry->miss), "unrecorded",
                     json_text(entry->unrecorded), "stages",
                     describe_stages(entry->run, entry->reused), "job", json_text(entry->job));
}

static void print_stages(const char *verb, const uint64_t *counts)
{
    BUF(list);
    for (enum tool tool = 0; tool <= TOOL_HOST; tool++)
        if (counts[tool])
            buf_printf(&list, "%s%lu %s", list.n ? ", " : "", counts[tool], tool_name(tool));
    if (list.n)
        printf("  %s %s\n", verb, list.at);
}

static void print_entry(struct arena *arena, const struct journal_entry *entry)
{
    const struct reason_info *reason = &reason_table[entry->reason];
    printf("%s: %s, %.3f s\n",
           *entry->files ? command_printable(arena, entry->files) : "(no input)",
           route_name(entry->route), (double)entry->ms / 1000);
    if (*entry->miss)
        printf("  missed: %s\n", command_printable(arena, entry->miss));
    if (entry->reason)
        printf("  %s: %s%s%s\n", reason->name, reason->sentence, *entry->detail ? ": " : "",
               command_printable(arena, entry->detail));
    if (*entry->job)
        printf("  job %s\n", command_printable(arena, entry->job));
    print_stages("ran", entry->run);
    print_stages("reused", entry->reused);
    if (*entry->unrecorded)
        printf("  will preprocess again: %s\n", command_printable(arena, entry->unrecorded));
}

bool command_explain(struct invocation *invocation)
{
    bool as_json = false;
    uint64_t most = 10;
    const struct command_spec spec = {
        "rnvcc explain [FILE|JOB] [--last N] [--json]",
        "Says why recent calls missed the cache or stayed on this machine, the latest last.\n"
        "With FILE, only the calls whose inputs contain that text; with a job's id, that call.",
        (const struct option_spec[]){ { "--last", "N", "how many calls (10)", .number = &most },
                                      JSON_OPTION(&as_json),
                                      { 0 } },
        OPERANDS_NAMES
    };
    struct strs names;
    if (!command_begin(invocation, &spec, &names))
        return false;
    struct journal all = journal_read(&invocation->settings, invocation->arena), chosen = { 0 };
    EACH (entry, &all)
        if (!names.n || text_is(entry->job, names.at[0]) || strstr(entry->files, names.at[0]) ||
            strstr(path_join(invocation->arena, entry->dir, entry->files), names.at[0]))
            *LIST_ADD(invocation->arena, &chosen) = *entry;
    JSON(list, json_array());
    for (size_t i = chosen.n > most ? chosen.n - most : 0; i < chosen.n; i++) {
        json_array_append_new(list, describe_entry(&chosen.at[i]));
        if (!as_json)
            print_entry(invocation->arena, &chosen.at[i]);
    }
    if (as_json)
        json_print(list);
    else if (!chosen.n)
        printf("No recent call%s.\n", names.n ? " has such an input" : "");
    return true;
}
