#include "wrapper/execute.h"
#include "base/clock.h"
#include "wrapper/run_local.h"
#include "wrapper/surroundings.h"
#include <stdio.h>
#include <unistd.h>

static void encode_job(const struct call *call, const struct lowering *lowering, struct buf *out)
{
    put_text(out, arena_printf(call->arena, "%llx-%x", (unsigned long long)call->entry.began_ms,
                               (unsigned)getpid()));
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
    encode_job(call, &execution->lowering, &job);
    EACH (node, &graph->nodes)
        stage_list_blobs(&node->stage, call->arena, &named);
    put_bytes(&fields, buf_span(&job));
    put_digests(&fields, &named);
    EACH (id, &call->file_ids) {
        put_digest(&fields, id);
        put_text(&fields, map_get(&call->files, digest_span(id)));
    }
    if (!agent_ask(&call->farm, AGENT_RUN_JOB, buf_span(&fields), call->arena, &reply, err))
        return false;
    outcome_decode(&reply, graph, call->arena, &execution->outcome);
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

static bool run_graph(struct call *call, struct execution *execution, struct err *err)
{
    if (execution->on_farm && execution->lowering.graph.nodes.n) {
        if (execute_on_farm(call, execution, err))
            return true;
        call_note_reason(call, reason_for(err->code), err->text);
        if (call->farm.insist)
            return false;
        if (call->farm.is_news)
            fprintf(stderr, "rnvcc: compiling locally: %s\n", err->text);
        execution->on_farm = false;
    }
    return run_local(call, &execution->lowering.graph, &execution->outcome, err);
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
    return true;
}
