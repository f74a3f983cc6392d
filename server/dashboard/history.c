#include "dashboard/history.h"
#include "base/clock.h"
#include "base/thread.h"
#include "dashboard/metrics.h"
#include "dashboard/teams.h"
#include "net/log.h"

enum { SAMPLE_MS = 2000 };

static void hear_job(void *teams, struct span summary)
{
    teams_add_job(teams, summary, clock_wall_ms());
}

static void *sample(void *context)
{
    struct server *server = context;
    struct dashboard *dashboard = server->dashboard;
    LOCKED(&dashboard->lock);
    while (!dashboard->is_stopping) {
        JSON(farm, scheduler_describe(server->scheduler, NULL));
        teams_add_sample(dashboard->teams, farm, clock_wall_ms());
        cond_wait_until(&dashboard->stopping, &dashboard->lock, clock_ms() + SAMPLE_MS);
    }
    return NULL;
}

bool history_start(struct server *server, struct arena *arena, struct err *err)
{
    struct dashboard *dashboard = server->dashboard = NEW(arena, struct dashboard, 1);
    (void)err;
    *dashboard =
        (struct dashboard){ metrics_new(arena), teams_new(), .lock = PTHREAD_MUTEX_INITIALIZER,
                            .stopping = PTHREAD_COND_INITIALIZER };
    scheduler_listen(server->scheduler, TOPIC_JOB_ENDED, hear_job, dashboard->teams);
    dashboard->sampler = thread_start(sample, server);
    return true;
}

void history_stop(struct server *server)
{
    struct dashboard *dashboard = server->dashboard;
    pthread_mutex_lock(&dashboard->lock);
    dashboard->is_stopping = true;
    pthread_cond_signal(&dashboard->stopping);
    pthread_mutex_unlock(&dashboard->lock);
    pthread_join(dashboard->sampler, NULL);
    scheduler_listen(server->scheduler, TOPIC_JOB_ENDED, NULL, NULL);
    teams_free(dashboard->teams);
}

static void log_job(const struct summary *job, const char *end)
{
    char ms[24], run[24], reused[24];
    snprintf(ms, sizeof ms, "%lu", job->ms);
    snprintf(run, sizeof run, "%lu", job->run);
    snprintf(reused, sizeof reused, "%lu", job->reused);
    LOG("job", "job", job->id, "user", job->user, "team", job->team, "file", job->label, "end", end,
        "ms", ms, "run", run, "reused", reused, job->fault ? "why" : NULL, job->fault);
}

void history_add(struct server *server, const struct ended_job *job)
{
    ARENA(arena);
    BUF(news);
    struct summary summary = { job->token->team,
                               job->id,
                               job->token->name,
                               job->graph ? job->graph->label : "",
                               .ended_ms = (uint64_t)clock_wall_ms(),
                               .ms = (uint64_t)job->ms };
    bool comes_again = job->fault && job->fault->code == ERR_MISSING;
    summary_fill(&summary, &arena, job->graph, job->outcome ?: &(struct outcome){ 0 }, job->fault);
    log_job(&summary, comes_again ? "needs-files" : job_end_name(summary.end));
    if (comes_again)
        return;
    metrics_count(server->dashboard->metrics, &summary);
    summary_encode(&summary, &news);
    scheduler_announce(server->scheduler, TOPIC_JOB_ENDED, buf_span(&news));
}
