/* ptx.h: what PTX text says of its kernels: their names and launch bounds. */
#pragma once
#include "report/kernel.h"

/* Gives the target, whose number is 0 if the text names none. */
struct arch ptx_read(struct span text, struct arena *arena, struct kernels *kernels);
