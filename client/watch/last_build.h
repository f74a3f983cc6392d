/* last_build.h: the journal's latest run of calls, and what held it up (docs/monitoring.md). */
#pragma once
#include "home/journal.h"

enum limit { LIMIT_CORES, LIMIT_NETWORK, LIMIT_FARM, LIMIT_JOBS, LIMITS };

struct last_build {
    struct journal calls; /* by their start, with their timelines */
    uint64_t began_ms, ms, cores, most_at_once;
    uint64_t limited_ms[LIMITS]; /* these add up to `ms` */
    uint64_t idle_ms;            /* no call was running; a part of LIMIT_JOBS */
    enum limit limit;            /* the largest */
};

/* A build begins after a pause of more than `gap_ms`, or with the first call after `mark_ms`.
 * False if no call has compiled anything. Reorders and borrows the journal. */
bool last_build_find(struct last_build *build, struct journal *journal, uint64_t gap_ms,
                     uint64_t mark_ms, struct arena *arena);
