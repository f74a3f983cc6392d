/* prepare.h: the part of a compile that needs the user's files, and so runs here. */
#pragma once
#include "wrapper/call.h"

/* Asks nvcc for its plan. False, with the reason noted, if the call must go to nvcc. */
bool prepare_plan(struct call *call);
/* Runs the preprocessor passes, and meanwhile finds out what each stage's tool consists of. */
bool prepare_inputs(struct call *call, struct err *err);
/* The seed for module ids that have no external symbol to come from. NULL if the user gave one. */
const char *prepare_seed(const struct call *call);
/* Whether the plan's cudafe++ or cicc takes a seed, as releases after 12.4 do. */
bool prepare_tool_takes_seed(struct call *call, const struct step *step);
