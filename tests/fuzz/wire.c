/* Any bytes, as each kind of message. */
#include "graph/runner.h"
#include "net/protocol.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA(arena);
    struct span bytes = { (const char *)data, size };
    struct graph graph;
    struct outcome outcome;
    struct err err;
    struct wire in = { bytes, false };
    graph_decode(&in, &arena, &graph);
    if (!in.bad) {
        runner_done(runner_new(&arena, &graph, NULL, NULL, NULL, NULL));
        outcome_decode(&in, &graph, &arena, &outcome);
    }
    event_decode(&(struct wire){ bytes, false }, &arena, &(struct event){ 0 });
    offer_decode(&(struct wire){ bytes, false }, &arena, &(struct worker_offer){ 0 });
    tree_decode(bytes, &arena, &(struct tree){ 0 }, &err);
    return 0;
}
