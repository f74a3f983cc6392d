/* gpus.h: this machine's GPUs, each lent to one job at a time. A GPU is offered while it passes a
 * self-test, which runs at start and after each fault. Nothing here resets or configures one. */
#pragma once
#include "base/thread.h"
#include "runner_process.h"

struct gpu {
    struct gpus *pool;
    const char *name; /* "sm_NN MODEL" */
    struct gpu_access access;
    struct runner_process *runner; /* a spare with its context ready, or the holder's */
    bool is_held, is_withdrawn;
};

struct gpus {
    struct runner_setup setup;
    struct LIST_OF(struct gpu) all;
    pthread_mutex_t lock;
    pthread_cond_t changed;
};

/* `setup` is filled in. With no driver there are simply none. */
void gpus_open(struct gpus *gpus, struct arena *arena);
void gpus_close(struct gpus *gpus);
struct strs gpus_offered(struct gpus *gpus, struct arena *arena);
/* Waits while one of that name is only being made ready. NULL on failure. */
struct gpu *gpus_take(struct gpus *gpus, const char *name, const _Atomic bool *is_cancelled,
                      struct err *err);
/* Ends the holder's runner, and prepares the GPU for its next job. */
void gpu_give_back(struct gpu *gpu, bool faulted);
