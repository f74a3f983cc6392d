/* program.h: a program with the shared libraries that it needs, for a worker to run. */
#pragma once
#include "wrapper/trees.h"

/* Adds them to the tree, and sets the library path in `env`. The GPU driver is the worker's. */
bool program_add(struct tree_builder *builder, const char *path, struct strs *env, struct err *err);
