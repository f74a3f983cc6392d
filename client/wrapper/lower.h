/* lower.h: turns the steps of a plan that can travel into a graph of stages, with the shortcuts
 * that keep nvcc's bytes (docs/design.md). */
#pragma once
#include "graph/graph.h"
#include "wrapper/call.h"

/* A file of the plan that a node writes. */
struct product {
    const struct plan_file *file;
    enum filter filter;
    size_t node, output;
    bool is_wanted; /* here, as an output or for a local step */
};

struct lowering {
    struct graph graph;
    struct LIST_OF(const struct step *) steps; /* for each node */
    struct LIST_OF(struct product) products;
};

bool lower(struct call *call, struct lowering *lowering, struct err *err);
/* Whether the step is left to run here, as nvcc would run it. */
bool lower_leaves_local(const struct call *call, const struct step *step);
/* The file as its tool wrote it; NULL if no node keeps it. */
const struct product *lower_find(const struct lowering *lowering, const struct plan_file *file);
