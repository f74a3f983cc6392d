/* gpus.h: this machine's GPUs, as the driver reports them. */
#pragma once
#include "base/text.h"

/* Each is "sm_NN MODEL". Empty if there is no driver. */
struct strs gpus_find(struct arena *arena);
