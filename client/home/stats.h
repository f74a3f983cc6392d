/* stats.h: counters that all of a user's calls share. Counting never fails a call. */
#pragma once
#include "graph/stage.h"
#include "home/reason.h"
#include "home/settings.h"

/* Stored, like every number here: append only. */
enum route { ROUTE_CACHED, ROUTE_REMOTE, ROUTE_LOCAL, ROUTE_PASSTHROUGH, ROUTE_FAILED, ROUTES };
const char *route_name(enum route route);

enum counter {
    COUNT_CALLS = 0,          /* + route */
    COUNT_STAGES_RUN = 16,    /* + tool */
    COUNT_STAGES_REUSED = 48, /* + tool */
    COUNT_BYTES_SENT = 80,
    COUNT_BYTES_RECEIVED,
    COUNT_MS_SAVED,
    COUNT_VERIFIED_SAME,
    COUNT_VERIFIED_DIFFERENT,
    COUNT_VERIFIED_UNSTABLE,
    COUNT_ZEROED_MS,     /* no count: when the others were last set to 0, since 1970 */
    COUNT_REASONS = 128, /* + reason */
    COUNTERS = 512
};

/* An array of COUNTERS. If the file cannot be had, it is one that nobody reads. */
_Atomic uint64_t *stats_open(const struct settings *settings);
