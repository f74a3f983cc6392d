/* teams.h: each team's recent jobs and last hour, in bounded memory. It takes events and the time
 * (ms since 1970). Safe to call from any thread. */
#pragma once
#include "dashboard/summary.h"
#include "net/json.h"

enum {
    JOBS_PER_TEAM = 200,
    MOST_JOB_BYTES = 32 << 20, /* of all teams; past it, the one that holds most gives way */
    STEP_MS = 30000,
    STEPS = 120,
};

struct teams *teams_new(void);
void teams_free(struct teams *teams);
/* `summary` is from summary_encode. */
void teams_add_job(struct teams *teams, struct span summary, int64_t now_ms);
/* `farm` is from scheduler_describe, with every worker. */
void teams_add_sample(struct teams *teams, const json_t *farm, int64_t now_ms);

/* A copy of an encoded summary. All of a farm's servers give a job the same key. */
struct kept_job {
    uint64_t key;
    struct span summary;
};
struct kept_jobs LIST_OF(struct kept_job);
/* The latest first. Of each, only the start is copied, which is all but its details. */
struct kept_jobs teams_list_jobs(struct teams *teams, const char *team, struct arena *arena);
bool teams_find_job(struct teams *teams, const char *team, uint64_t key, struct arena *arena,
                    struct span *summary);
/* Arrays of STEPS numbers, the latest last (docs/monitoring.md). */
json_t *teams_describe_hour(struct teams *teams, const char *team, int64_t now_ms);
