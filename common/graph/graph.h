/* graph.h: the stages of one call, and the files that pass between them. */
#pragma once
#include "graph/stage.h"

/* Gives input `input` of a node the blob that an earlier node writes. */
struct edge {
    size_t input, node, output;
    bool early; /* the announced version will do */
};

struct node {
    struct stage stage;
    struct LIST_OF(struct edge) edges;
    /* A guess runs ahead so that a later node finds its work done. Nothing depends on it being
     * right: a later node shares its result only through an equal key or a shortcut. */
    bool is_guess;
    /* The guess `node` is this stage, but it derives input `input` and writes it as an extra, last
     * output. If that equals the real input, its result is this node's. */
    struct {
        bool exists;
        size_t node, input;
    } shortcut;
};

/* In nvcc's order, so the first node that fails is the failure that nvcc would report. */
struct graph {
    const char *label; /* for people */
    struct LIST_OF(struct node) nodes;
};
enum { GRAPH_MOST_NODES = 4096 };

void graph_encode(const struct graph *graph, struct buf *out);
/* Checks every index. Borrows the bytes. */
void graph_decode(struct wire *in, struct arena *arena, struct graph *graph);

/* No stage or call takes this long, so sums of times that were read cannot overflow. */
#define MOST_MS (1ULL << 40)

enum node_fate { NODE_SKIPPED, NODE_RAN, NODE_REUSED, NODE_FATES };
/* In ms since the runner was made. All three are equal if the node did not have to wait. */
struct node_times {
    uint64_t asked, taken, ended; /* the second is when a worker took it */
};
struct node_outcome {
    enum node_fate fate;
    struct result result;
    struct node_times times;
    const char *worker; /* that it waited for; may be NULL or "" */
    bool is_running;    /* NODE_SKIPPED so far, but asked for; this does not cross the wire */
};
/* One for each node. */
struct outcome LIST_OF(struct node_outcome);

void outcome_encode(const struct outcome *outcome, struct buf *out);
/* Checks that the outcome has the graph's shape. */
void outcome_decode(struct wire *in, const struct graph *graph, struct arena *arena,
                    struct outcome *outcome);
