/* traits.h: what a stage asks of a worker beside its tools. A worker offers traits by name, and
 * gets a stage only if it has all that the stage needs. */
#pragma once
#include "graph/stage.h"

/* The worker's sandbox is made of real mounts, not of answers to system calls. */
#define TRAIT_MOUNTS "mounts"

struct strs stage_traits(const struct stage *stage, struct arena *arena);
