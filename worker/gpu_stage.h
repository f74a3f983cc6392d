/* gpu_stage.h: the two kinds of stage that need a GPU. The caller holds the GPU. */
#pragma once
#include "gpus.h"

struct gpu_stage {
    struct gpu *gpu;
    struct sandbox *sandbox;
    struct workspace *space; /* not yet built */
    const _Atomic bool *is_cancelled;
    bool faulted; /* the GPU needs a check afterwards */
};

bool gpu_stage_run(struct gpu_stage *run, struct result *result, struct err *err);
