#include "watch/last_build.h"
#include "base/machine.h"
#include <stdlib.h>

enum activity { IN_CALL, AWAITS_CORE, RUNS_HERE, TRANSFERS, AWAITS_FARM, RUNS_ON_FARM, ACTIVITIES };

/* A few stages are always on their way somewhere. They count as held up only if there is one for
 * each this many that run. */
enum { RUNNING_PER_HELD = 8 };

struct change {
    uint64_t at_ms;
    enum activity activity;
    int by;
};

struct changes {
    struct arena *arena;
    struct LIST_OF(struct change) list;
    uint64_t call_began_ms;
};

static int order(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_start(const void *a, const void *b)
{
    return order(((const struct journal_entry *)a)->began_ms,
                 ((const struct journal_entry *)b)->began_ms);
}

static int by_asking(const void *a, const void *b)
{
    return order(((const struct lap *)a)->asked, ((const struct lap *)b)->asked);
}

static int by_time(const void *a, const void *b)
{
    return order(((const struct change *)a)->at_ms, ((const struct change *)b)->at_ms);
}

static uint64_t most(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* A run of calls that all went to nvcc, such as a lone `nvcc --version`, is no build. */
static bool choose_calls(struct last_build *build, const struct journal *journal, uint64_t gap_ms,
                         uint64_t mark_ms)
{
    struct journal_entry *first = NULL;
    uint64_t ended_ms = 0;
    EACH (call, journal) {
        if (!first || call->began_ms > ended_ms + gap_ms ||
            (first->began_ms < mark_ms && call->began_ms >= mark_ms)) {
            first = call;
            ended_ms = 0;
        }
        ended_ms = most(ended_ms, call->began_ms + call->ms);
        if (call->route != ROUTE_PASSTHROUGH || build->calls.at == first)
            *build = (struct last_build){ .calls = { first, (size_t)(call - first) + 1 },
                                          .began_ms = first->began_ms,
                                          .ms = ended_ms - first->began_ms };
    }
    return build->calls.n;
}

static void add_activity(struct changes *changes, enum activity activity, uint64_t from_ms,
                         uint64_t to_ms)
{
    if (from_ms >= to_ms)
        return;
    *LIST_ADD(changes->arena, &changes->list) =
        (struct change){ changes->call_began_ms + from_ms, activity, 1 };
    *LIST_ADD(changes->arena, &changes->list) =
        (struct change){ changes->call_began_ms + to_ms, activity, -1 };
}

static void add_lap(struct changes *changes, const struct lap *lap)
{
    if (lap->kind == LAP_UPLOAD || lap->kind == LAP_DOWNLOAD) {
        add_activity(changes, TRANSFERS, lap->asked, lap->ended);
    } else if (lap->kind == LAP_FARM_FAILED) {
        add_activity(changes, AWAITS_FARM, lap->asked, lap->ended);
    } else {
        add_activity(changes, *lap->worker ? AWAITS_FARM : AWAITS_CORE, lap->asked, lap->taken);
        add_activity(changes, *lap->worker ? RUNS_ON_FARM : RUNS_HERE, lap->taken, lap->ended);
    }
}

/* Between its laps a call works on this machine: it checks files, writes outputs or links. */
static void add_call(struct changes *changes, struct journal_entry *call)
{
    uint64_t covered_ms = 0;
    journal_read_timeline(call, changes->arena);
    if (call->timeline.n)
        qsort(call->timeline.at, call->timeline.n, sizeof *call->timeline.at, by_asking);
    changes->call_began_ms = call->began_ms;
    add_activity(changes, IN_CALL, 0, call->ms);
    EACH (lap, &call->timeline) {
        add_activity(changes, RUNS_HERE, covered_ms, lap->asked);
        add_lap(changes, lap);
        covered_ms = most(covered_ms, lap->ended);
    }
    add_activity(changes, RUNS_HERE, covered_ms, call->ms);
}

static enum limit largest(const uint64_t *amounts, enum limit count)
{
    enum limit best = 0;
    for (enum limit limit = 1; limit < count; limit++)
        best = amounts[limit] > amounts[best] ? limit : best;
    return best;
}

static enum limit limit_of(const uint64_t *now, uint64_t cores)
{
    bool fills_cores = now[AWAITS_CORE] || now[RUNS_HERE] >= cores;
    uint64_t held[] = { [LIMIT_CORES] = fills_cores ? now[AWAITS_CORE] + now[RUNS_HERE] : 0,
                        [LIMIT_NETWORK] = now[TRANSFERS],
                        [LIMIT_FARM] = now[AWAITS_FARM] };
    enum limit worst = largest(held, LIMIT_JOBS);
    return held[worst] && held[worst] * RUNNING_PER_HELD >= now[RUNS_ON_FARM] ? worst : LIMIT_JOBS;
}

static void share_out_time(struct last_build *build, struct changes *changes)
{
    uint64_t now[ACTIVITIES] = { 0 }, at_ms = build->began_ms;
    /* This closes a pause at the very end. */
    *LIST_ADD(changes->arena, &changes->list) = (struct change){ build->began_ms + build->ms };
    qsort(changes->list.at, changes->list.n, sizeof *changes->list.at, by_time);
    EACH (change, &changes->list) {
        if (change->at_ms > at_ms) {
            build->limited_ms[limit_of(now, build->cores)] += change->at_ms - at_ms;
            build->idle_ms += now[IN_CALL] ? 0 : change->at_ms - at_ms;
            build->most_at_once = most(build->most_at_once, now[IN_CALL]);
        }
        at_ms = change->at_ms;
        now[change->activity] += (uint64_t)change->by;
    }
    build->limit = largest(build->limited_ms, LIMITS);
}

bool last_build_find(struct last_build *build, struct journal *journal, uint64_t gap_ms,
                     uint64_t mark_ms, struct arena *arena)
{
    struct changes changes = { arena };
    *build = (struct last_build){ 0 };
    if (journal->n)
        qsort(journal->at, journal->n, sizeof *journal->at, by_start);
    if (!choose_calls(build, journal, gap_ms, mark_ms))
        return false;
    EACH (call, &build->calls) {
        add_call(&changes, call);
        build->cores = most(build->cores, call->cores);
    }
    build->cores = build->cores ?: machine_cores();
    share_out_time(build, &changes);
    return true;
}
