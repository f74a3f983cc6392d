/* runner_process.h: one rnvcc-runner in its sandbox. It can be started before its job is known,
 * since making a context takes far longer than a smoke test. */
#pragma once
#include "gpu_access.h"

/* What all of a worker's runners have in common. */
struct runner_setup {
    const struct sandbox *sandbox;
    const struct store *store;
    const char *jobs_dir, *program;
};

struct runner_process *runner_process_start(const struct runner_setup *setup,
                                            const struct gpu_access *access, const char *sanitizer);

struct runner_job {
    struct span order, module;
    int64_t deadline_ms;
    const _Atomic bool *is_cancelled;

    struct buf answers; /* the runner's frames, less the last */
    struct buf said;    /* by the sanitizer, or by a runner that died */
    int status;
    bool faulted; /* the GPU needs a check */
};
void runner_job_release(struct runner_job *job);
/* Once for each process. A failed test is an answer, not an error. */
bool runner_process_serve(struct runner_process *process, struct runner_job *job, struct err *err);
/* Ends the process and waits for it. Takes NULL too. */
void runner_process_free(struct runner_process *process);
