/* conclude.h: walks the plan in nvcc's order, as if it ran now: prints each step's messages, writes
 * its outputs, runs what was left to this machine, and stops at the first failure. */
#pragma once
#include "wrapper/execute.h"

/* `status` is nvcc's exit status. */
bool conclude(struct call *call, const struct execution *execution, int *status, struct err *err);
