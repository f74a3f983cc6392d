/* run_local.h: runs a graph on this machine, with the same keys and bytes as on a farm. */
#pragma once
#include "graph/graph.h"
#include "wrapper/call.h"

bool run_local(struct call *call, const struct graph *graph, struct outcome *outcome,
               struct err *err);
