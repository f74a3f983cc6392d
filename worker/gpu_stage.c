#include "gpu_stage.h"
#include "base/clock.h"

static uint64_t seconds_for(const struct gpu_stage *run)
{
    uint64_t asked = run->space->stage->gpu.seconds, most = run->sandbox->limits.seconds;
    return asked < most ? asked : most;
}

/* Its inputs are the order and the module, and its output is the runner's answers. */
static bool run_smoke(struct gpu_stage *run, struct result *result, struct err *err)
{
    VIEW(order);
    VIEW(module);
    struct workspace *space = run->space;
    const struct stage *stage = space->stage;
    struct gpu *gpu = run->gpu;
    if (stage->inputs.n != 2 || stage->outputs.n != 1)
        return err_set(err, ERR_INVALID, "a smoke test has two inputs and one output");
    if (!store_view(space->store, &stage->inputs.at[0].id, &order, err) ||
        !store_view(space->store, &stage->inputs.at[1].id, &module, err))
        return false;
    if (*stage->gpu.sanitizer) {
        runner_process_free(gpu->runner);
        gpu->runner = runner_process_start(&gpu->pool->setup, &gpu->access, stage->gpu.sanitizer);
    }
    int64_t began = clock_ms();
    SCOPED(runner_job_release)
    struct runner_job job = { order.bytes, module.bytes, began + (int64_t)seconds_for(run) * 1000,
                              .is_cancelled = run->is_cancelled };
    bool served = runner_process_serve(gpu->runner, &job, err);
    run->faulted = job.faulted;
    *result = (struct result){ job.status, .errors = span_copy(space->arena, buf_span(&job.said)),
                               .ms = (uint64_t)(clock_ms() - began) };
    return served && store_put(space->store, buf_span(&job.answers),
                               LIST_ADD(space->arena, &result->outputs), err);
}

static bool run_program(struct gpu_stage *run, struct result *result, struct err *err)
{
    /* The spare's context would take memory, and in exclusive mode the whole GPU. */
    runner_process_free(run->gpu->runner);
    run->gpu->runner = NULL;
    run->sandbox->limits.seconds = seconds_for(run);
    if (!workspace_build(run->space, err) ||
        !gpu_access_grant(&run->gpu->access, run->sandbox, run->space, err))
        return false;
    bool ran = sandbox_run(run->sandbox, run->space, result, err);
    run->faulted = !ran || result->status;
    return ran;
}

bool gpu_stage_run(struct gpu_stage *run, struct result *result, struct err *err)
{
    return run->space->stage->tool == TOOL_SMOKE ? run_smoke(run, result, err)
                                                 : run_program(run, result, err);
}
