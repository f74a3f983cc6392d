/* A team's recent jobs and last hour, as JSON. */
#include "base/clock.h"
#include "dashboard/endpoints.h"
#include "dashboard/teams.h"
#include <stdlib.h>

enum { KEY_DIGITS = 16 };

static json_t *describe_head(const struct summary *job, const char *key)
{
    return json_pack("{s:s,s:o,s:o,s:o,s:s,s:I,s:I,s:I,s:I}", "key", key, "id", json_text(job->id),
                     "user", json_text(job->user), "files", json_text(job->label), "end",
                     job_end_name(job->end), "ended_ms", (json_int_t)job->ended_ms, "ms",
                     (json_int_t)job->ms, "run", (json_int_t)job->run, "reused",
                     (json_int_t)job->reused);
}

bool recent_list(struct request *request, struct err *err)
{
    const struct server *server = request->context;
    struct teams *teams = server->dashboard->teams;
    const char *team = request->token.team;
    int64_t now_ms = clock_wall_ms();
    struct kept_jobs kept = teams_list_jobs(teams, team, &request->arena);
    json_t *jobs = json_array();
    (void)err;
    EACH (item, &kept) {
        struct summary job;
        summary_decode(item->summary, NULL, &job);
        json_array_append_new(jobs, describe_head(&job, arena_printf(&request->arena, "%0*lx",
                                                                     KEY_DIGITS, item->key)));
    }
    request->json = json_pack("{s:I,s:o,s:o}", "now_ms", (json_int_t)now_ms, "hour",
                              teams_describe_hour(teams, team, now_ms), "recent", jobs);
    return true;
}

bool recent_find(struct request *request, struct summary *job, struct err *err)
{
    const struct server *server = request->context;
    const char *key = request->tail;
    struct span bytes;
    return (strlen(key) == KEY_DIGITS && strspn(key, "0123456789abcdef") == KEY_DIGITS &&
            teams_find_job(server->dashboard->teams, request->token.team, strtoull(key, NULL, 16),
                           &request->arena, &bytes) &&
            summary_decode(bytes, &request->arena, job)) ||
           err_set(err, ERR_NOT_FOUND, "that is not one of your team's last %d jobs",
                   JOBS_PER_TEAM);
}

static json_t *describe_lap(const struct lap *lap)
{
    return json_pack("{s:s,s:o,s:s,s:o,s:I,s:I,s:I,s:I}", "tool", lap_name(lap), "target",
                     json_text(lap->target), "result", lap_kind_name(lap->kind), "worker",
                     json_text(lap->worker), "asked_ms", (json_int_t)lap->asked, "taken_ms",
                     (json_int_t)lap->taken, "began_ms", (json_int_t)lap->began, "ended_ms",
                     (json_int_t)lap->ended);
}

bool recent_get(struct request *request, struct err *err)
{
    struct summary job = { 0 };
    if (!recent_find(request, &job, err))
        return false;
    json_t *stages = json_array();
    EACH (lap, &job.timeline)
        json_array_append_new(stages, describe_lap(lap));
    request->json = describe_head(&job, request->tail);
    json_object_update_new(request->json, json_pack("{s:o,s:o,s:o,s:b}", "stages", stages, "fault",
                                                    json_text(job.fault), "messages",
                                                    json_span(job.messages), "is_cut", job.is_cut));
    return true;
}
