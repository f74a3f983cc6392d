/* metrics.h: /metrics, in Prometheus's text format (docs/monitoring.md). Counters are this server's
 * own, so that they add up over a farm's servers. Safe to call from any thread. */
#pragma once
#include "dashboard/summary.h"
#include "net/json.h"

struct metrics *metrics_new(struct arena *arena);
void metrics_count(struct metrics *metrics, const struct summary *job);
/* `farm` is from scheduler_describe. */
void metrics_write(const struct metrics *metrics, const json_t *farm, uint64_t cache_bytes,
                   struct buf *out);
