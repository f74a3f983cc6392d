/* runner.h: decides which stage of a graph runs next. The server and a client's local run both
 * drive it: advance, wait for an event, report it, and again until it is done. */
#pragma once
#include "graph/graph.h"

/* Begins a stage that is not in the store. Larger `urgency` means more work waits behind it.
 * The stage lives as long as the runner's arena. */
typedef bool runner_start(void *context, size_t node, const struct stage *stage, unsigned urgency,
                          struct err *err);

/* Ends a stage whose result nobody needs any more. An event of it may still come. */
typedef void runner_stop(void *context, size_t node);

struct event {
    /* EVENT_OUTPUT has, in `result`, what a program has printed since the last one. */
    enum { EVENT_EARLY, EVENT_OUTPUT, EVENT_RESULT, EVENT_FAULT } kind;
    size_t node;
    struct preview preview;
    struct result result;   /* must live as long as the runner's arena */
    const char *worker;     /* its own name, where the result has its token's; may be NULL */
    uint64_t held_ms;       /* how long the worker has had the stage, fetching included; may be 0 */
    uint64_t serial;        /* of an EVENT_OUTPUT, from 1, since a worker may send one twice */
    struct digest messages; /* if set, a blob that holds those of `result` */
    bool shared;            /* another call began this run */
    struct err fault;
};

/* What a worker reports: all but `node` and `shared`. */
void event_encode(const struct event *event, struct buf *out);
void event_decode(struct wire *in, struct arena *arena, struct event *event);

struct runner *runner_new(struct arena *arena, const struct graph *graph, const struct store *store,
                          runner_start *start, runner_stop *stop, void *context);
/* Takes what the store has and starts all else that is ready. False ends the run. */
bool runner_advance(struct runner *runner, struct err *err);
void runner_report(struct runner *runner, const struct event *event);
/* True once all is known that nvcc would have run. What still runs can be cancelled. */
bool runner_done(const struct runner *runner);
const struct outcome *runner_outcome(const struct runner *runner);
