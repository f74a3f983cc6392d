#include "graph/graph.h"

void graph_encode(const struct graph *graph, struct buf *out)
{
    put_text(out, graph->label);
    put_number(out, graph->nodes.n);
    EACH (node, &graph->nodes) {
        stage_encode(&node->stage, out);
        put_number(out, node->edges.n);
        EACH (edge, &node->edges) {
            put_number(out, edge->input);
            put_number(out, edge->node);
            put_number(out, edge->output);
            put_number(out, edge->early);
        }
        put_number(out, node->is_guess);
        put_number(out, node->shortcut.exists);
        if (node->shortcut.exists) {
            put_number(out, node->shortcut.node);
            put_number(out, node->shortcut.input);
        }
    }
}

/* Edges lead to earlier nodes only, so there is no cycle. */
static void get_edge(struct wire *in, const struct graph *graph, const struct node *node,
                     struct edge *edge)
{
    edge->input = get_below(in, node->stage.inputs.n);
    edge->node = get_below(in, graph->nodes.n - 1);
    const struct node *from = &graph->nodes.at[edge->node];
    edge->output = get_below(in, from->stage.outputs.n);
    edge->early = get_below(in, 2);
}

static void get_shortcut(struct wire *in, const struct graph *graph, struct node *node)
{
    node->shortcut.node = get_below(in, graph->nodes.n - 1);
    node->shortcut.input = get_below(in, node->stage.inputs.n);
    const struct node *guess = &graph->nodes.at[node->shortcut.node];
    in->bad |= !guess->is_guess || guess->stage.outputs.n != node->stage.outputs.n + 1;
}

void graph_decode(struct wire *in, struct arena *arena, struct graph *graph)
{
    *graph = (struct graph){ .label = get_text(in) };
    for (size_t n = get_count(in, GRAPH_MOST_NODES); n && !in->bad; n--) {
        struct node *node = LIST_ADD(arena, &graph->nodes);
        stage_decode(in, arena, &node->stage);
        for (size_t edges = get_count(in, node->stage.inputs.n); edges && !in->bad; edges--)
            get_edge(in, graph, node, LIST_ADD(arena, &node->edges));
        node->is_guess = get_below(in, 2);
        node->shortcut.exists = get_below(in, 2);
        if (node->shortcut.exists)
            get_shortcut(in, graph, node);
    }
}

void outcome_encode(const struct outcome *outcome, struct buf *out)
{
    EACH (node, outcome) {
        put_number(out, node->fate);
        if (node->fate == NODE_SKIPPED)
            continue;
        result_encode(&node->result, out);
        put_text(out, node->worker);
        put_number(out, node->times.asked);
        put_number(out, node->times.taken - node->times.asked);
        put_number(out, node->times.ended - node->times.taken);
    }
}

void outcome_decode(struct wire *in, const struct graph *graph, struct arena *arena,
                    struct outcome *outcome)
{
    *outcome = (struct outcome){ 0 };
    EACH (node, &graph->nodes) {
        struct node_outcome *own = LIST_ADD(arena, outcome);
        own->fate = get_below(in, NODE_FATES);
        if (own->fate == NODE_SKIPPED)
            continue;
        result_decode(in, arena, &own->result);
        own->worker = get_text(in);
        own->times.asked = get_below(in, MOST_MS);
        own->times.taken = own->times.asked + get_below(in, MOST_MS);
        own->times.ended = own->times.taken + get_below(in, MOST_MS);
        in->bad |= own->result.outputs.n != node->stage.outputs.n;
    }
}
