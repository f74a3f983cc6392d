#include "dashboard/summary.h"

enum {
    LONGEST_NAME = 64,
    LONGEST_LABEL = 256,
    MOST_MESSAGE_BYTES_KEPT = 16 << 10,
    MOST_LAPS_KEPT = 160,
    MOST_CUBINS = 64,
};

const char *job_end_name(enum job_end end)
{
    static const char *const names[JOB_ENDS] = { "cached",    "done",      "failed", "sent-back",
                                                 "cancelled", "no-worker", "fault" };
    return names[end];
}

static void add_message(struct summary *summary, struct buf *messages, struct span text)
{
    size_t room = MOST_MESSAGE_BYTES_KEPT - messages->n;
    if (summary->is_cut || !text.n)
        return;
    if (text.n > room) {
        text = span_cut(text, room);
        summary->is_cut = true;
    }
    buf_add_span(messages, text);
}

/* As nvcc does, it tells of nothing after the first failure. */
static void take_results(struct summary *summary, struct arena *arena, const struct graph *graph,
                         const struct outcome *outcome)
{
    BUF(messages);
    for (size_t i = 0; i < outcome->n; i++) {
        const struct node *node = &graph->nodes.at[i];
        const struct result *result = &outcome->at[i].result;
        if (node->is_guess || outcome->at[i].fate == NODE_SKIPPED)
            continue;
        ++*(outcome->at[i].fate == NODE_RAN ? &summary->run : &summary->reused);
        if (summary->end != END_DONE)
            continue;
        add_message(summary, &messages, result->out);
        add_message(summary, &messages, result->errors);
        if (!result_ok(result))
            summary->end = result->needs_client ? END_SENT_BACK : END_FAILED;
        else if (node->stage.tool == TOOL_PTXAS && result->outputs.n &&
                 summary->cubins.n < MOST_CUBINS)
            *LIST_ADD(arena, &summary->cubins) = result->outputs.at[0];
    }
    summary->messages = span_copy(arena, buf_span(&messages));
}

void summary_fill(struct summary *summary, struct arena *arena, const struct graph *graph,
                  const struct outcome *outcome, const struct err *fault)
{
    summary->end = END_DONE;
    take_results(summary, arena, graph, outcome);
    timeline_add_run(&summary->timeline, arena, graph, outcome, 0, summary->ms);
    if (fault) {
        summary->fault = fault->text;
        summary->end = fault->code == ERR_CANCELLED   ? END_CANCELLED
                       : fault->code == ERR_NO_WORKER ? END_NO_WORKER
                                                      : END_FAULT;
    } else if (summary->end == END_DONE && !summary->run) {
        summary->end = END_CACHED;
    }
}

void summary_encode(const struct summary *summary, struct buf *out)
{
    struct timeline kept = summary->timeline;
    kept.n = kept.n < MOST_LAPS_KEPT ? kept.n : MOST_LAPS_KEPT;
    put_text(out, summary->team);
    put_short_text(out, summary->id, LONGEST_NAME);
    put_short_text(out, summary->user, LONGEST_NAME);
    put_short_text(out, summary->label, LONGEST_LABEL);
    put_number(out, summary->end);
    put_number(out, summary->ended_ms);
    put_number(out, summary->ms);
    put_number(out, summary->run);
    put_number(out, summary->reused);
    put_text(out, summary->fault);
    timeline_encode(&kept, out);
    put_bytes(out, summary->messages);
    put_number(out, summary->is_cut || kept.n < summary->timeline.n);
    put_digests(out, &summary->cubins);
}

bool summary_decode(struct span bytes, struct arena *arena, struct summary *summary)
{
    struct wire in = { bytes, false };
    *summary = (struct summary){ .team = get_text(&in) };
    summary->id = get_text(&in);
    summary->user = get_text(&in);
    summary->label = get_text(&in);
    summary->end = get_below(&in, JOB_ENDS);
    summary->ended_ms = get_below(&in, INT64_MAX);
    summary->ms = get_below(&in, MOST_MS);
    summary->run = get_below(&in, GRAPH_MOST_NODES + 1);
    summary->reused = get_below(&in, GRAPH_MOST_NODES + 1);
    if (!arena)
        return !in.bad;
    summary->fault = get_text(&in);
    summary->timeline = timeline_decode(&in, arena);
    summary->messages = get_bytes(&in);
    summary->is_cut = get_below(&in, 2);
    summary->cubins = get_digests(&in, arena);
    return !in.bad;
}
