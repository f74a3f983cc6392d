/* run_local.h: runs a graph on this machine, with the same keys and bytes as on a farm. */
#pragma once
#include "graph/graph.h"
#include "wrapper/call.h"

/* `done` is the outcome of its first nodes, if those ran elsewhere. */
bool run_local(struct call *call, const struct graph *graph, const struct outcome *done,
               struct outcome *outcome, struct err *err);
