#include "dashboard/teams.h"
#include "base/map.h"
#include "base/thread.h"
#include <stdlib.h>
#include <sys/queue.h>
#include <xxhash.h>

/* The team whose workers serve all. */
#define SHARED ""

/* The first four are sums of samples, QUEUED is the largest sample, and the rest are counts. */
enum figure { SLOTS, BUSY, GPUS, BUSY_GPUS, QUEUED, JOBS, RUN, REUSED, SAMPLES, FIGURES };
static const char *const figure_names[SAMPLES] = { "slots",  "busy", "gpus", "busy_gpus",
                                                   "queued", "jobs", "run",  "reused" };

struct step {
    int64_t number; /* since 1970 */
    uint32_t figures[FIGURES];
};

struct job {
    TAILQ_ENTRY(job) link;
    uint64_t key;
    size_t size;
    char summary[];
};

struct team {
    TAILQ_HEAD(jobs, job) jobs; /* the latest first */
    size_t job_count, job_bytes;
    struct step steps[STEPS];
};

/* Only an administrator makes teams, so none is ever forgotten. */
struct teams {
    pthread_mutex_t lock;
    struct arena arena;
    struct map by_name;
    struct LIST_OF(struct team *) all;
    size_t job_bytes;
};

struct teams *teams_new(void)
{
    struct teams *teams = must_have(calloc(1, sizeof *teams));
    pthread_mutex_init(&teams->lock, NULL);
    return teams;
}

static void drop_oldest(struct teams *teams, struct team *team)
{
    struct job *job = TAILQ_LAST(&team->jobs, jobs);
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not see that TAILQ_REMOVE unlinks.
    TAILQ_REMOVE(&team->jobs, job, link);
    team->job_count--;
    team->job_bytes -= job->size;
    teams->job_bytes -= job->size;
    free(job);
}

void teams_free(struct teams *teams)
{
    EACH (team, &teams->all)
        while ((*team)->job_count)
            drop_oldest(teams, *team);
    arena_release(&teams->arena);
    free(teams);
}

static struct team *team_named(struct teams *teams, const char *name)
{
    struct team *team = map_get(&teams->by_name, span_of(name));
    if (team)
        return team;
    team = *LIST_ADD(&teams->arena, &teams->all) = NEW(&teams->arena, struct team, 1);
    TAILQ_INIT(&team->jobs);
    map_put(&teams->arena, &teams->by_name, span_copy(&teams->arena, span_of(name)), team);
    return team;
}

/* A step takes the place of the one an hour before it. */
static uint32_t *figures_at(struct team *team, int64_t ms)
{
    struct step *step = &team->steps[ms / STEP_MS % STEPS];
    if (step->number != ms / STEP_MS)
        *step = (struct step){ ms / STEP_MS };
    return step->figures;
}

static struct team *largest(const struct teams *teams, struct team *best)
{
    EACH (team, &teams->all)
        best = (*team)->job_bytes > best->job_bytes ? *team : best;
    return best;
}

void teams_add_job(struct teams *teams, struct span summary, int64_t now_ms)
{
    struct summary head;
    if (!summary_decode(summary, NULL, &head))
        return;
    struct job *job = must_have(malloc(sizeof *job + summary.n));
    job->key = XXH3_64bits(summary.at, summary.n);
    job->size = summary.n;
    memcpy(job->summary, summary.at, summary.n);

    LOCKED(&teams->lock);
    struct team *team = team_named(teams, head.team);
    uint32_t *figures = figures_at(team, now_ms);
    figures[JOBS]++;
    figures[RUN] += (uint32_t)head.run;
    figures[REUSED] += (uint32_t)head.reused;
    TAILQ_INSERT_HEAD(&team->jobs, job, link);
    team->job_bytes += job->size;
    teams->job_bytes += job->size;
    if (++team->job_count > JOBS_PER_TEAM)
        drop_oldest(teams, team);
    while (teams->job_bytes > MOST_JOB_BYTES)
        drop_oldest(teams, largest(teams, team));
}

void teams_add_sample(struct teams *teams, const json_t *farm, int64_t now_ms)
{
    size_t i;
    const json_t *worker;
    uint32_t queued = (uint32_t)json_member_number(farm, "queued");
    LOCKED(&teams->lock);
    uint32_t *shared = figures_at(team_named(teams, SHARED), now_ms);
    shared[SAMPLES]++;
    shared[QUEUED] = queued > shared[QUEUED] ? queued : shared[QUEUED];
    json_array_foreach (json_object_get(farm, "workers"), i, worker) {
        uint32_t *figures = figures_at(team_named(teams, json_member_text(worker, "team")), now_ms);
        figures[SLOTS] += (uint32_t)json_member_number(worker, "slots");
        figures[BUSY] += (uint32_t)json_member_number(worker, "busy");
        figures[GPUS] += (uint32_t)json_array_size(json_object_get(worker, "gpus"));
        figures[BUSY_GPUS] += (uint32_t)json_member_number(worker, "busy_gpus");
    }
}

struct kept_jobs teams_list_jobs(struct teams *teams, const char *team, struct arena *arena)
{
    struct kept_jobs list = { 0 };
    const struct job *job;
    LOCKED(&teams->lock);
    TAILQ_FOREACH (job, &team_named(teams, team)->jobs, link) {
        struct span head = { job->summary,
                             job->size < MOST_HEAD_BYTES ? job->size : MOST_HEAD_BYTES };
        *LIST_ADD(arena, &list) = (struct kept_job){ job->key, span_copy(arena, head) };
    }
    return list;
}

bool teams_find_job(struct teams *teams, const char *team, uint64_t key, struct arena *arena,
                    struct span *summary)
{
    const struct job *job;
    LOCKED(&teams->lock);
    TAILQ_FOREACH (job, &team_named(teams, team)->jobs, link)
        if (job->key == key) {
            *summary = span_copy(arena, (struct span){ job->summary, job->size });
            return true;
        }
    return false;
}

static void copy_step(const struct team *team, int64_t number, uint32_t *figures)
{
    const struct step *step = &team->steps[number % STEPS];
    if (step->number == number)
        memcpy(figures, step->figures, sizeof step->figures);
}

static json_t *describe_figure(enum figure figure, const uint32_t *own, const uint32_t *shared)
{
    json_int_t value = (json_int_t)own[figure] + shared[figure], samples = shared[SAMPLES];
    if (figure <= QUEUED && !samples)
        return json_null();
    if (figure >= QUEUED)
        return json_integer(value);
    /* In sixteenths, which print exactly and briefly. */
    json_int_t mean = (16 * value + samples / 2) / samples;
    return mean % 16 ? json_real((double)mean / 16) : json_integer(mean / 16);
}

json_t *teams_describe_hour(struct teams *teams, const char *team, int64_t now_ms)
{
    uint32_t own[STEPS][FIGURES] = { 0 }, shared[STEPS][FIGURES] = { 0 };
    pthread_mutex_lock(&teams->lock);
    for (int64_t i = 0, number = now_ms / STEP_MS - STEPS + 1; i < STEPS; i++, number++) {
        copy_step(team_named(teams, team), number, own[i]);
        copy_step(team_named(teams, SHARED), number, shared[i]);
    }
    pthread_mutex_unlock(&teams->lock);
    json_t *hour = json_pack("{s:i,s:I}", "step_ms", STEP_MS, "last_step_began_ms",
                             (json_int_t)(now_ms - now_ms % STEP_MS));
    for (enum figure figure = 0; figure < SAMPLES; figure++) {
        json_t *values = json_array();
        for (size_t i = 0; i < STEPS; i++)
            json_array_append_new(values, describe_figure(figure, own[i], shared[i]));
        json_object_set_new(hour, figure_names[figure], values);
    }
    return hour;
}
