/* cuda_path.h: where a worker looks for CUDA's programs. */
#pragma once
#include "base/arena.h"

/* In PATH, and then in the toolkit's usual place. NULL if it is in neither. */
const char *cuda_path_find(struct arena *arena, const char *name);
