#include "job.h"
#include "base/clock.h"

/* What a tree asks of a worker. */
struct tree_needs {
    struct digests code, lacking;
};

static void note_absent(struct job *job, const struct digest *id, bool may_be_a_tool)
{
    *LIST_ADD(job->arena, &job->absent) = *id;
    if (!may_be_a_tool || !scheduler_has_tool(job->server->scheduler, id))
        *LIST_ADD(job->arena, &job->unobtainable) = *id;
}

static bool survey_tree(struct job *job, const struct digest *id, struct err *err)
{
    ARENA(arena);
    VIEW(blob);
    struct tree tree = { 0 };
    if (!digest_is_set(id) || map_get(&job->trees, digest_span(id)) ||
        !store_view(&job->store, id, &blob, err))
        return true;
    if (!tree_decode(blob.bytes, &arena, &tree, err))
        return false;
    struct tree_needs *needs = NEW(job->arena, struct tree_needs, 1);
    map_put(job->arena, &job->trees, digest_span(id), needs);
    EACH (entry, &tree) {
        if (entry->kind == ENTRY_CODE)
            *LIST_ADD(job->arena, &needs->code) = entry->id;
        if (tree_entry_has_blob(entry) && !store_has(&job->store, &entry->id)) {
            *LIST_ADD(job->arena, &needs->lacking) = entry->id;
            note_absent(job, &entry->id, true);
        }
    }
    return true;
}

/* Looks at the whole graph, so that the client hears of all that is missing at once. */
static bool survey(struct job *job, struct err *err)
{
    struct digests given = { 0 };
    job->is_surveyed = true;
    EACH (node, &job->graph.nodes)
        stage_list_blobs(&node->stage, job->arena, &given);
    EACH (id, &given)
        if (!store_has(&job->store, id))
            note_absent(job, id, false);
    EACH (node, &job->graph.nodes)
        for (size_t i = 0; i < STAGE_TREES; i++)
            if (!survey_tree(job, &node->stage.trees[i], err))
                return false;
    if (!job->unobtainable.n)
        return true;
    job->absent = job->unobtainable;
    return err_set(err, ERR_MISSING, "the farm lacks some of the job's files");
}

static bool start_stage(void *context, size_t node, const struct stage *stage, unsigned urgency,
                        struct err *err)
{
    struct job *job = context;
    struct demand demand = { .node = node, .stage = stage, .urgency = urgency };
    if (!job->is_surveyed && !survey(job, err))
        return false;
    for (size_t i = 0; i < STAGE_TREES; i++) {
        const struct tree_needs *needs = map_get(&job->trees, digest_span(&stage->trees[i]));
        if (!needs)
            continue;
        EACH (id, &needs->code)
            *LIST_ADD(job->arena, &demand.code) = *id;
        EACH (id, &needs->lacking)
            *LIST_ADD(job->arena, &demand.lacking) = *id;
    }
    seat_submit(job->seat, &demand, clock_ms());
    return true;
}

bool job_may_use_gpus(const struct token *token, struct err *err)
{
    return token->may_use_gpus ||
           err_set(err, ERR_FORBIDDEN, "the token '%s' may not run code on the farm's GPUs",
                   token->name);
}

bool job_open(struct job *job, struct err *err)
{
    EACH (node, &job->graph.nodes)
        if (stage_uses_gpu(&node->stage) && !job_may_use_gpus(job->token, err))
            return false;
    job->store = (struct store){ job->server->stores, job->token->team };
    job->runner = runner_new(job->arena, &job->graph, &job->store, start_stage, job);
    job->seat = seat_open(job->server->scheduler, job->token, job->id, job->wake, err);
    return job->seat;
}

bool job_advance(struct job *job, struct err *err)
{
    for (struct event event; seat_next_event(job->seat, job->arena, &event);) {
        runner_report(job->runner, &event);
        if (event.kind == EVENT_OUTPUT && job->on_output)
            job->on_output(job->context, &event.result);
    }
    return runner_advance(job->runner, err);
}

void job_close(struct job *job)
{
    if (job->seat)
        seat_close(job->seat);
    job->seat = NULL;
}
