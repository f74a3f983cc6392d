#include "scheduler/state.h"

static const char *state_of(const struct scheduler *scheduler, const struct worker *worker)
{
    if (worker->is_retiring)
        return "draining";
    return scheduler->now_ms < worker->aside_until_ms ? "set-aside" : "ready";
}

static json_t *describe_worker(const struct scheduler *scheduler, const struct worker *worker)
{
    const struct worker_offer *offer = &worker->offer;
    return json_pack(
        "{s:o,s:o,s:I,s:I,s:I,s:I,s:o,s:o,s:I,s:o,s:s,s:s}", "name", json_text(offer->name),
        "processor", json_text(offer->processor), "slots", (json_int_t)offer->slots, "busy",
        (json_int_t)worker->busy, "memory", (json_int_t)offer->memory, "memory_in_use",
        (json_int_t)worker->memory_in_use, "toolchains", json_texts(&offer->toolchains), "gpus",
        json_texts(&offer->gpus), "busy_gpus", (json_int_t)worker->busy_gpus, "traits",
        json_texts(&offer->traits), "state", state_of(scheduler, worker), "team", worker->team);
}

static void count_lane(json_t *queues, const struct lane *lane)
{
    const struct needs *needs = &TAILQ_FIRST(&lane->tasks)->work.needs;
    json_t *queue = NULL;
    size_t i;
    json_array_foreach (queues, i, queue)
        if (text_is(json_member_text(queue, "processor"), needs->processor) &&
            text_is(json_member_text(queue, "gpu"), needs->gpu))
            break;
    if (i == json_array_size(queues))
        json_array_append_new(queues, queue = json_pack("{s:o,s:o}", "processor",
                                                        json_text(needs->processor), "gpu",
                                                        json_text(needs->gpu)));
    json_object_set_new(
        queue, "queued",
        json_integer(json_member_number(queue, "queued") + (json_int_t)lane->length));
}

json_t *scheduler_describe(struct scheduler *scheduler, const char *team)
{
    LOCKED(&scheduler->lock);
    json_t *workers = json_array(), *queues = json_array();
    uint64_t queued = 0, jobs = scheduler->jobs, servers = 1;
    const struct worker *worker;
    const struct lane *lane;
    const struct peer *peer;
    LIST_FOREACH (worker, &scheduler->workers, link)
        if (worker_serves(worker, team))
            json_array_append_new(workers, describe_worker(scheduler, worker));
    LIST_FOREACH (lane, &scheduler->lanes, link) {
        count_lane(queues, lane);
        queued += lane->length;
    }
    LIST_FOREACH (peer, &scheduler->peers, link)
        if (memcmp(&peer->record.key, &scheduler->id, sizeof scheduler->id) != 0) {
            jobs += peer->jobs;
            servers++;
        }
    return json_pack("{s:o,s:I,s:I,s:I,s:o,s:I}", "workers", workers, "servers",
                     (json_int_t)servers, "jobs", (json_int_t)jobs, "queued", (json_int_t)queued,
                     "queues", queues, "stages_run", (json_int_t)scheduler->stages_run);
}
