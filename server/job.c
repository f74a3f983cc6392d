#include "job.h"
#include "base/clock.h"
#include "graph/front.h"
#include "long_messages.h"

/* Summed over a graph's stages, each of which takes its own list into the queue. */
enum { MOST_TOOL_FILES = 1 << 18 };

/* What a tree asks of a worker. */
struct tree_needs {
    struct digests code, lacking;
};

bool part_decode(struct part *part, struct wire *in, struct arena *arena, struct err *err)
{
    if (in->rest.n > MOST_GRAPH_BYTES)
        return err_set(err, ERR_LIMIT, "the graph is past the limit of %d MiB",
                       MOST_GRAPH_BYTES >> 20);
    graph_decode(in, arena, &part->graph);
    size_t outputs = 0;
    EACH (node, &part->graph.nodes)
        outputs += node->stage.outputs.n;
    while (in->rest.n && part->wanted.n < outputs) {
        struct edge *wanted = LIST_ADD(arena, &part->wanted);
        wanted->node = get_below(in, part->graph.nodes.n);
        wanted->output = get_below(in, part->graph.nodes.at[wanted->node].stage.outputs.n);
    }
    return wire_end(in, "the graph", err);
}

struct digests part_wanted(const struct part *part, const struct outcome *outcome)
{
    struct digests ids = { 0 };
    EACH (wanted, &part->wanted)
        if (outcome->at[wanted->node].fate != NODE_SKIPPED)
            *LIST_ADD(part->job->arena, &ids) =
                outcome->at[wanted->node].result.outputs.at[wanted->output];
    return ids;
}

struct store job_store(const struct job *job)
{
    return (struct store){ job->server->stores, job->token->team };
}

static void note_absent(struct job *job, const struct digest *id, bool may_be_a_tool)
{
    *LIST_ADD(job->arena, &job->absent) = *id;
    if (!may_be_a_tool || !scheduler_has_tool(job->server->scheduler, job->token->team, id))
        *LIST_ADD(job->arena, &job->unobtainable) = *id;
}

static bool survey_tree(struct job *job, const struct digest *id, struct err *err)
{
    ARENA(arena);
    VIEW(blob);
    struct tree tree = { 0 };
    struct store store = job_store(job);
    if (!digest_is_set(id) || map_get(&job->trees, digest_span(id)))
        return true;
    if (!store_view(&store, id, &blob, err)) {
        note_absent(job, id, false);
        return err->code == ERR_MISSING;
    }
    if (!tree_decode(blob.bytes, &arena, &tree, err))
        return false;
    struct tree_needs *needs = NEW(job->arena, struct tree_needs, 1);
    map_put(job->arena, &job->trees, digest_span(id), needs);
    EACH (entry, &tree) {
        if (entry->kind == ENTRY_CODE)
            *LIST_ADD(job->arena, &needs->code) = entry->id;
        if (tree_entry_has_blob(entry) && !store_has(&store, &entry->id)) {
            *LIST_ADD(job->arena, &needs->lacking) = entry->id;
            note_absent(job, &entry->id, true);
        }
    }
    return true;
}

/* Looks at the whole graph, so that the client hears of all that is missing at once. */
static bool survey(struct part *part, struct err *err)
{
    struct job *job = part->job;
    struct store store = job_store(job);
    struct digests given = { 0 };
    part->is_surveyed = true;
    EACH (node, &part->graph.nodes)
        stage_list_blobs(&node->stage, job->arena, &given);
    EACH (id, &given)
        if (!store_has(&store, id))
            note_absent(job, id, false);
    EACH (node, &part->graph.nodes)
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
    struct part *part = context;
    struct job *job = part->job;
    struct demand demand = { .node = part->first_node + node, .stage = stage, .urgency = urgency };
    if (!part->is_surveyed && !survey(part, err))
        return false;
    for (size_t i = 0; i < STAGE_TREES; i++) {
        const struct tree_needs *needs = map_get(&job->trees, digest_span(&stage->trees[i]));
        if (!needs)
            continue;
        if ((job->tool_files += needs->code.n + needs->lacking.n) > MOST_TOOL_FILES)
            return err_set(err, ERR_LIMIT,
                           "the job's stages are past the limit of %d tool files in all",
                           MOST_TOOL_FILES);
        EACH (id, &needs->code)
            *LIST_ADD(job->arena, &demand.code) = *id;
        EACH (id, &needs->lacking)
            *LIST_ADD(job->arena, &demand.lacking) = *id;
    }
    if (stage->tool == TOOL_FRONT)
        strs_add(job->arena, &demand.traits, front_toolkit(stage));
    seat_submit(job->seat, &demand, clock_ms());
    return true;
}

static void stop_stage(void *context, size_t node)
{
    const struct part *part = context;
    seat_withdraw(part->job->seat, part->first_node + node);
}

bool job_may_use_gpus(const struct token *token, struct err *err)
{
    return token->may_use_gpus ||
           err_set(err, ERR_FORBIDDEN, "the token '%s' may not run code on the farm's GPUs",
                   token->name);
}

bool job_add(struct job *job, struct part *part, struct err *err)
{
    EACH (node, &part->graph.nodes)
        if (stage_uses_gpu(&node->stage) && !job_may_use_gpus(job->token, err))
            return false;
    if (!job->seat &&
        !(job->seat = seat_open(job->server->scheduler, job->token, job->id, job->wake, err)))
        return false;
    struct store *store = NEW(job->arena, struct store, 1);
    *store = job_store(job);
    part->job = job;
    part->first_node = job->node_count;
    part->began_ms = clock_ms();
    part->runner = runner_new(job->arena, &part->graph, store, start_stage, stop_stage, part);
    job->node_count += part->graph.nodes.n;
    *LIST_ADD(job->arena, &job->parts) = part;
    return true;
}

static bool deliver(struct job *job, struct event *event, struct err *err)
{
    struct part **part = &job->parts.at[job->parts.n - 1];
    struct store store = job_store(job);
    while ((*part)->first_node > event->node)
        part--;
    if (!long_messages_pick_up(event, &store, job->arena, err))
        return false;
    event->node -= (*part)->first_node;
    runner_report((*part)->runner, event);
    if (event->kind == EVENT_OUTPUT && job->on_output && event->serial != (*part)->last_output) {
        (*part)->last_output = event->serial;
        job->on_output(job->context, &event->result);
    }
    return true;
}

bool job_advance(struct job *job, struct err *err)
{
    for (struct event event; seat_next_event(job->seat, job->arena, &event);)
        if (!deliver(job, &event, err))
            return false;
    EACH (part, &job->parts)
        if (!runner_done((*part)->runner) && !runner_advance((*part)->runner, err))
            return false;
    return true;
}

bool job_done(const struct job *job)
{
    EACH (part, &job->parts)
        if (!runner_done((*part)->runner))
            return false;
    return true;
}

void job_close(struct job *job)
{
    if (job->seat)
        seat_close(job->seat);
    job->seat = NULL;
}
