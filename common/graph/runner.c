#include "graph/runner.h"
#include "base/clock.h"
#include "base/map.h"

struct progress {
    enum { WAITING, RUNNING, FOLLOWING, FINISHED, LOST } state;
    struct stage stage; /* with the inputs filled in */
    struct digest key, command;
    struct preview preview;
    bool is_followed;
    bool was_looked_up; /* while it waited for its guess */
    size_t leader;      /* when FOLLOWING: the node with the same key */
    unsigned urgency;
    const struct err *fault; /* when LOST */
};

struct runner {
    struct arena *arena;
    const struct graph *graph;
    const struct store *store;
    runner_start *start;
    runner_stop *stop;
    void *context;
    struct progress *nodes;
    struct map by_key;
    struct outcome outcome;
    int64_t began_ms;
};

/* Rough shares of a compile's time, to start long chains first. */
static const unsigned tool_weight[TOOLS] = {
    [TOOL_CUDAFE] = 3, [TOOL_CICC] = 6, [TOOL_PTXAS] = 3, [TOOL_HOST] = 4, [TOOL_FATBINARY] = 1
};

static const struct err dropped = { ERR_CANCELLED, "a guess was not needed" };

void event_encode(const struct event *event, struct buf *out)
{
    put_number(out, event->kind);
    if (event->kind == EVENT_EARLY)
        put_digest(out, &event->preview.early);
    else if (event->kind != EVENT_FAULT)
        result_encode(&event->result, out);
    else
        put_err(out, &event->fault);
    put_number(out, event->serial);
    put_digest(out, event->kind == EVENT_EARLY ? &event->preview.last : &event->messages);
    if (event->kind != EVENT_RESULT)
        return;
    put_text(out, event->worker);
    put_number(out, event->held_ms);
}

void event_decode(struct wire *in, struct arena *arena, struct event *event)
{
    event->kind = get_below(in, EVENT_FAULT + 1);
    if (event->kind == EVENT_EARLY)
        event->preview.early = get_digest(in);
    else if (event->kind != EVENT_FAULT)
        result_decode(in, arena, &event->result);
    else
        get_err(in, &event->fault);
    event->serial = get_number(in);
    *(event->kind == EVENT_EARLY ? &event->preview.last : &event->messages) = get_digest(in);
    if (event->kind != EVENT_RESULT)
        return;
    event->worker = get_text(in);
    event->held_ms = get_number(in);
}

static void raise_urgency(struct progress *node, unsigned at_least)
{
    node->urgency = node->urgency > at_least ? node->urgency : at_least;
}

struct runner *runner_new(struct arena *arena, const struct graph *graph, const struct store *store,
                          runner_start *start, runner_stop *stop, void *context)
{
    size_t n = graph->nodes.n;
    struct runner *runner = NEW(arena, struct runner, 1);
    *runner = (struct runner){ arena,
                               graph,
                               store,
                               start,
                               stop,
                               context,
                               .nodes = NEW(arena, struct progress, n),
                               .outcome = { NEW(arena, struct node_outcome, n), n, n },
                               .began_ms = clock_ms() };
    while (n--) {
        const struct node *node = &graph->nodes.at[n];
        const struct stage_files *inputs = &node->stage.inputs;
        struct progress *own = &runner->nodes[n];
        own->stage = node->stage;
        own->stage.inputs.at =
            (void *)arena_copy(arena, inputs->at, inputs->n * sizeof *inputs->at);
        own->urgency += tool_weight[node->stage.tool];
        EACH (edge, &node->edges)
            raise_urgency(&runner->nodes[edge->node], own->urgency);
        if (node->shortcut.exists)
            raise_urgency(&runner->nodes[node->shortcut.node],
                          own->urgency - tool_weight[node->stage.tool]);
    }
    return runner;
}

static struct node_times no_wait(const struct runner *runner)
{
    uint64_t now = (uint64_t)(clock_ms() - runner->began_ms);
    return (struct node_times){ now, now, now };
}

/* A worker's clock is not ours, so it tells only how long it took. */
static struct node_times times_of(const struct runner *runner, const struct event *event)
{
    uint64_t asked = runner->outcome.at[event->node].times.asked, ended = no_wait(runner).ended,
             held = event->held_ms > event->result.ms ? event->held_ms : event->result.ms;
    return (struct node_times){ asked, held < ended - asked ? ended - held : asked, ended };
}

static void finish(struct runner *runner, size_t node, struct node_outcome outcome)
{
    runner->nodes[node].state = FINISHED;
    runner->outcome.at[node] = outcome;
}

/* The run is credited to the node that needed it, so that it counts once. */
static void inherit(struct runner *runner, size_t node, size_t from)
{
    struct node_outcome *source = &runner->outcome.at[from], *own = &runner->outcome.at[node];
    struct node_outcome *uncredited = runner->graph->nodes.at[node].is_guess ? own : source;
    finish(runner, node, *source);
    own->result.outputs.n = runner->nodes[node].stage.outputs.n;
    uncredited->fate = NODE_REUSED;
    uncredited->times.asked = uncredited->times.taken = uncredited->times.ended;
}

static bool fill_inputs(struct runner *runner, size_t node)
{
    EACH (edge, &runner->graph->nodes.at[node].edges) {
        const struct progress *from = &runner->nodes[edge->node];
        const struct result *result = &runner->outcome.at[edge->node].result;
        struct digest *id = &runner->nodes[node].stage.inputs.at[edge->input].id;
        if (from->state == FINISHED && result_ok(result))
            *id = result->outputs.at[edge->output];
        else if (from->state != FINISHED && edge->early && digest_is_set(&from->preview.early))
            *id = from->preview.early;
        else
            return false;
    }
    return true;
}

static void drop_guess(struct runner *runner, size_t guess)
{
    if (runner->nodes[guess].is_followed)
        return;
    runner->stop(runner->context, guess);
    runner->nodes[guess].state = LOST;
    runner->nodes[guess].fault = &dropped;
    runner->outcome.at[guess].is_running = false;
}

/* A guess that runs is no use once it has derived another input, or if the real result is there. */
static bool is_worth_waiting_for(struct runner *runner, size_t index, const struct digest *real)
{
    struct progress *own = &runner->nodes[index];
    const struct digest *derived =
        &runner->nodes[runner->graph->nodes.at[index].shortcut.node].preview.last;
    struct result result;
    if (digest_is_set(derived) && !digest_equal(derived, real))
        return false;
    if (own->was_looked_up)
        return true;
    own->was_looked_up = true;
    return !result_find(runner->store, &own->stage, runner->arena, &result);
}

/* True if the node needs no run of its own, at least for now. */
static bool try_shortcut(struct runner *runner, size_t index)
{
    const struct node *node = &runner->graph->nodes.at[index];
    if (!node->shortcut.exists)
        return false;
    size_t guess = node->shortcut.node;
    const struct digest *real = &runner->nodes[index].stage.inputs.at[node->shortcut.input].id;
    if (runner->nodes[guess].state == RUNNING && !is_worth_waiting_for(runner, index, real))
        drop_guess(runner, guess);
    if (runner->nodes[guess].state != FINISHED)
        return runner->nodes[guess].state == RUNNING || runner->nodes[guess].state == FOLLOWING;
    const struct result *result = &runner->outcome.at[guess].result;
    const struct digest *derived = &result->outputs.at[result->outputs.n - 1];
    /* A run that failed before it derived the input would have failed with any. */
    if (digest_is_set(derived) ? !digest_equal(derived, real) : result_ok(result))
        return false;
    inherit(runner, index, guess);
    return true;
}

/* A node with a guess's command but another key shows that the guess had a wrong input. */
static void drop_earlier_guess(struct runner *runner, size_t node)
{
    BUF(command);
    put_texts(&command, &runner->nodes[node].stage.argv);
    runner->nodes[node].command = digest_of(buf_span(&command));
    for (size_t guess = 0; guess < node; guess++)
        if (runner->graph->nodes.at[guess].is_guess && runner->nodes[guess].state == RUNNING &&
            digest_equal(&runner->nodes[guess].command, &runner->nodes[node].command))
            drop_guess(runner, guess);
}

static bool begin(struct runner *runner, size_t node, struct err *err)
{
    struct progress *own = &runner->nodes[node];
    struct result result;
    own->key = stage_key(&own->stage);
    struct progress *leader = map_get(&runner->by_key, digest_span(&own->key));
    if (leader && leader->fault != &dropped) {
        leader->is_followed = true;
        own->state = FOLLOWING;
        own->leader = (size_t)(leader - runner->nodes);
        return true;
    }
    map_put(runner->arena, &runner->by_key, digest_span(&own->key), own);
    drop_earlier_guess(runner, node);
    if (result_find(runner->store, &own->stage, runner->arena, &result)) {
        finish(runner, node, (struct node_outcome){ NODE_REUSED, result, no_wait(runner) });
        return true;
    }
    own->state = RUNNING;
    runner->outcome.at[node] =
        (struct node_outcome){ .times = no_wait(runner), .is_running = true };
    return runner->start(runner->context, node, &own->stage, own->urgency, err);
}

static void follow(struct runner *runner, size_t node)
{
    struct progress *own = &runner->nodes[node];
    const struct progress *leader = &runner->nodes[own->leader];
    if (leader->state == FINISHED) {
        inherit(runner, node, own->leader);
    } else if (leader->state == LOST) {
        own->state = LOST;
        own->fault = leader->fault;
    }
}

static bool has_failed(const struct runner *runner, size_t node)
{
    return runner->nodes[node].state == FINISHED && !result_ok(&runner->outcome.at[node].result);
}

static bool anything_runs(const struct runner *runner)
{
    for (size_t node = 0; node < runner->graph->nodes.n; node++)
        if (runner->nodes[node].state == RUNNING)
            return true;
    return false;
}

/* One pass is enough, because a node's inputs come from earlier nodes. */
bool runner_advance(struct runner *runner, struct err *err)
{
    for (size_t node = 0; node < runner->graph->nodes.n; node++) {
        struct progress *own = &runner->nodes[node];
        if (own->state == WAITING && fill_inputs(runner, node) && !try_shortcut(runner, node) &&
            !begin(runner, node, err))
            return false;
        if (own->state == FOLLOWING)
            follow(runner, node);
        if (runner->graph->nodes.at[node].is_guess)
            continue;
        if (own->state == LOST) {
            *err = *own->fault;
            return false;
        }
        if (has_failed(runner, node))
            break;
    }
    return anything_runs(runner) || runner_done(runner) ||
           err_set(err, ERR_INVALID, "a stage of the graph can never start");
}

void runner_report(struct runner *runner, const struct event *event)
{
    struct progress *own = &runner->nodes[event->node];
    if (own->fault == &dropped)
        return;
    if (event->kind == EVENT_EARLY) {
        own->preview = event->preview;
    } else if (event->kind == EVENT_RESULT) {
        finish(runner, event->node,
               (struct node_outcome){ event->shared ? NODE_REUSED : NODE_RAN, event->result,
                                      times_of(runner, event), event->worker });
    } else if (event->kind == EVENT_FAULT) {
        own->state = LOST;
        own->fault = (void *)arena_copy(runner->arena, &event->fault, sizeof event->fault);
    }
}

bool runner_done(const struct runner *runner)
{
    for (size_t node = 0; node < runner->graph->nodes.n; node++) {
        if (runner->graph->nodes.at[node].is_guess)
            continue;
        if (runner->nodes[node].state != FINISHED)
            return false;
        if (has_failed(runner, node))
            break;
    }
    return true;
}

const struct outcome *runner_outcome(const struct runner *runner)
{
    return &runner->outcome;
}
