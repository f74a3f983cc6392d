#include "wrapper/execute.h"
#include "wrapper/module_id.h"
#include "wrapper/run_local.h"
#include "wrapper/surroundings.h"
#include <stdio.h>
#include <unistd.h>

/* All of a call's jobs have one id, so that one search finds them in every log. */
static const char *job_id(struct call *call)
{
    uint64_t bits;
    if (call->entry.job)
        return call->entry.job;
    if (getentropy(&bits, sizeof bits) < 0)
        must_have(NULL);
    return call->entry.job = arena_printf(call->arena, "%016lx", bits);
}

/* The farm's times count from the job's arrival, which is taken to be the end of the upload. */
static void note_times(struct call *call, const struct execution *execution, uint64_t began_ms,
                       uint64_t upload_ms)
{
    uint64_t arrived_ms = began_ms + upload_ms, farm_ms = 0;
    EACH (node, &execution->outcome)
        farm_ms = node->times.ended > farm_ms ? node->times.ended : farm_ms;
    lap_end_by(call_add_lap(call, LAP_UPLOAD, began_ms), arrived_ms);
    timeline_add_run(&call->entry.timeline, call->arena, &execution->lowering.graph,
                     &execution->outcome, arrived_ms, call_elapsed_ms(call));
    call_add_lap(call, LAP_DOWNLOAD, arrived_ms + farm_ms);
}

static void encode_job(struct call *call, const struct lowering *lowering, struct buf *out)
{
    put_text(out, job_id(call));
    graph_encode(&lowering->graph, out);
    EACH (product, &lowering->products)
        if (product->is_wanted) {
            put_number(out, product->node);
            put_number(out, product->output);
        }
}

bool execute_on_farm(struct call *call, struct execution *execution, struct err *err)
{
    BUF(job);
    BUF(fields);
    const struct graph *graph = &execution->lowering.graph;
    struct digests named = { 0 };
    struct wire reply;
    uint64_t began_ms = call_elapsed_ms(call);
    encode_job(call, &execution->lowering, &job);
    EACH (node, &graph->nodes)
        stage_list_blobs(&node->stage, call->arena, &named);
    put_bytes(&fields, buf_span(&job));
    put_digests(&fields, &named);
    EACH (id, &call->file_ids) {
        put_digest(&fields, id);
        put_text(&fields, map_get(&call->files, digest_span(id)));
    }
    if (!agent_ask(&call->farm, AGENT_RUN_JOB, buf_span(&fields), call->arena, &reply, err)) {
        call_add_lap(call, LAP_FARM_FAILED, began_ms);
        return false;
    }
    outcome_decode(&reply, graph, call->arena, &execution->outcome);
    if (reply.rest.n) {
        note_times(call, execution, began_ms, get_below(&reply, MOST_MS));
        call->entry.sent += get_number(&reply);
        call->entry.received += get_number(&reply);
    }
    return wire_end(&reply, "the farm's answer", err);
}

static enum reason reason_for(enum err_code code)
{
    static const enum reason reasons[ERR_CODES] = {
        [ERR_UNREACHABLE] = REASON_FARM_DOWN, [ERR_UNTRUSTED] = REASON_FARM_REFUSED,
        [ERR_TOKEN] = REASON_FARM_REFUSED,    [ERR_FORBIDDEN] = REASON_FARM_REFUSED,
        [ERR_VERSION] = REASON_FARM_REFUSED,  [ERR_BUSY] = REASON_FARM_BUSY,
        [ERR_NO_WORKER] = REASON_NO_WORKER,
    };
    return reasons[code] ? reasons[code] : REASON_FARM_FAULT;
}

/* A stage counts as run if it ran in any round. */
static void note_runs(struct call *call, const struct execution *execution)
{
    for (size_t i = 0; i < execution->outcome.n; i++) {
        const struct node *node = &execution->lowering.graph.nodes.at[i];
        if (execution->outcome.at[i].fate != NODE_RAN)
            continue;
        if (call->entry.route != ROUTE_REMOTE)
            call->entry.route = execution->on_farm ? ROUTE_REMOTE : ROUTE_LOCAL;
        if (node->stage.tool != TOOL_ASSEMBLE &&
            !(node->is_guess && node->stage.tool == TOOL_FATBINARY))
            call->work[execution->lowering.steps.at[i]->index].has_run = true;
    }
}

/* A farm that lacks the host compiler may still run the stages before it. Gives what it did. */
static struct outcome run_device_part(struct call *call, const struct lowering *whole,
                                      uint64_t refused_after_ms)
{
    struct execution part = { .lowering = { whole->graph, whole->steps }, .on_farm = true };
    struct err ignored;
    size_t n = 0;
    for (; n < whole->graph.nodes.n && whole->graph.nodes.at[n].stage.tool != TOOL_HOST; n++)
        for (size_t output = 0; output < whole->graph.nodes.at[n].stage.outputs.n; output++)
            *LIST_ADD(call->arena, &part.lowering.products) =
                (struct product){ .node = n, .output = output, .is_wanted = true };
    part.lowering.graph.nodes.n = n;
    if (!n || n == whole->graph.nodes.n || !execute_on_farm(call, &part, &ignored))
        return (struct outcome){ 0 };
    /* A refusal does not tell what ran before it, so that is taken to be all that had the time. */
    EACH (node, &part.outcome)
        if (node->fate == NODE_REUSED && node->result.ms <= refused_after_ms &&
            !part.lowering.graph.nodes.at[node - part.outcome.at].is_guess)
            node->fate = NODE_RAN;
    note_runs(call, &part);
    return part.outcome;
}

static bool run_graph(struct call *call, struct execution *execution, struct err *err)
{
    struct outcome done = { 0 };
    uint64_t began_ms = call_elapsed_ms(call);
    if (execution->has_farm_part) {
        done = run_device_part(call, &execution->lowering, 0);
    } else if (execution->on_farm && execution->lowering.graph.nodes.n) {
        if (execute_on_farm(call, execution, err))
            return true;
        call_note_reason(call, reason_for(err->code), err->text);
        if (call->farm.insist)
            return false;
        bool is_news = call->farm.is_news;
        if (err->code == ERR_NO_WORKER)
            done = run_device_part(call, &execution->lowering, call_elapsed_ms(call) - began_ms);
        if (is_news && !done.n)
            fprintf(stderr, "rnvcc: compiling locally: %s\n", err->text);
        execution->on_farm = false;
    }
    execution->has_farm_part = done.n;
    return run_local(call, &execution->lowering.graph, &done, &execution->outcome, err);
}

/* Gives true if the step has to be done again, in another way. */
static bool reconsider(struct work *work, const struct step *step, const struct result *result)
{
    if (result->needs_client) {
        work->stays_local = REASON_UNNAMED_FILE;
        work->detail =
            arena_printf(&work->arena, "%s: %.200s", tool_name(step->tool),
                         result->errors.n ? span_copy(&work->arena, span_trim(result->errors)).at
                                          : "it writes other files too");
        return true;
    }
    if (step->tool != TOOL_HOST || work->shows_messages || !result->errors.n)
        return false;
    /* Sources are sent for quoting only now, so that an edit to them spoils no silent compile. */
    work->shows_messages = true;
    work->result = *result;
    /* Line numbers in these two are right only for the text as it was written. */
    work->is_unsplit = span_contains(result->errors, ".fatbin.c:") ||
                       span_contains(result->errors, ".cudafe1.cpp:");
    if (!surroundings_can_match_locale())
        work->stays_local = REASON_LOCALE;
    return true;
}

static bool needs_another_round(struct call *call, const struct execution *execution)
{
    bool again = false;
    for (size_t i = 0; i < execution->outcome.n; i++) {
        const struct step *step = execution->lowering.steps.at[i];
        if (!execution->lowering.graph.nodes.at[i].is_guess)
            again |= reconsider(&call->work[step->index], step, &execution->outcome.at[i].result);
    }
    return again;
}

bool execute(struct call *call, struct execution *execution, struct err *err)
{
    execution->on_farm = call->farm.dir;
    do {
        if (!lower(call, &execution->lowering, err))
            return execution->on_farm = false;
        if (!run_graph(call, execution, err))
            return false;
        note_runs(call, execution);
    } while (needs_another_round(call, execution));
    module_ids_remember(call, execution);
    return true;
}

struct digest execution_product(const struct execution *execution, const struct plan_file *file)
{
    const struct product *product = lower_find(&execution->lowering, file);
    const struct node_outcome *node = product ? &execution->outcome.at[product->node] : NULL;
    return node && node->fate != NODE_SKIPPED ? node->result.outputs.at[product->output]
                                              : (struct digest){ 0 };
}
