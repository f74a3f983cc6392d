/* Any bytes, as another server's news of a job. */
#include "dashboard/teams.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA(arena);
    BUF(again);
    struct span bytes = { (const char *)data, size };
    struct summary job;
    struct teams *teams = teams_new();
    teams_add_job(teams, bytes, 0);
    if (summary_decode(bytes, &arena, &job)) {
        summary_encode(&job, &again);
        teams_list_jobs(teams, job.team, &arena);
    }
    teams_free(teams);
    return 0;
}
