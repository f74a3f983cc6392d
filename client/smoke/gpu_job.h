/* gpu_job.h: what `smoke` and `run` share: choosing a GPU of the pool, and running a stage on it.
 */
#pragma once
#include "ctl/command.h"
#include "wrapper/execute.h"

struct gpu_job {
    const char *wanted, *sanitizer; /* from the options; may be NULL */
    struct call call;
    const char *gpu;  /* "sm_NN MODEL" */
    const char *arch; /* "sm_NN" */
};

#define GPU_OPTIONS(job)                                                                           \
    { "--gpu", "NAME", "sm_90, or part of a model's name (the newest)", .text = &(job)->wanted },  \
    {                                                                                              \
        "--sanitize", "TOOL", "memcheck, racecheck, initcheck or synccheck",                       \
            .text = &(job)->sanitizer                                                              \
    }

/* Fails at once, with a list of what the pool has, if no GPU fits. */
bool gpu_job_open(struct gpu_job *job, struct invocation *invocation);
void gpu_job_release(struct gpu_job *job);
/* Fills in the stage's GPU and directory. The result's outputs are in the cache. */
bool gpu_job_run(struct gpu_job *job, const char *label, struct stage stage, struct result *result,
                 struct err *err);
