#include "smoke/gpu_job.h"
#include "base/clock.h"
#include "base/machine.h"

static bool fits(const char *gpu, const char *wanted)
{
    if (wanted && text_starts(wanted, "sm_"))
        return span_equal((struct span){ gpu, strcspn(gpu, " ") },
                          (struct span){ wanted, 3 + strspn(wanted + 3, "0123456789") });
    return !wanted || strcasestr(gpu, wanted);
}

static bool choose(struct gpu_job *job, const struct strs *gpus, struct err *err)
{
    struct arena *arena = job->call.arena;
    EACH (gpu, gpus)
        if (fits(*gpu, job->wanted))
            job->gpu = *gpu;
    if (!job->gpu)
        return gpus->n ? err_set(err, ERR_NO_WORKER, "no GPU of the pool fits '%s'; it has: %s",
                                 job->wanted, strs_join(arena, gpus, ", "))
                       : err_set(err, ERR_NO_WORKER, "no worker of the farm has a GPU");
    /* Such as sm_90a. */
    bool names_target = job->wanted && text_starts(job->wanted, "sm_");
    job->arch = names_target ? job->wanted : arena_copy(arena, job->gpu, strcspn(job->gpu, " "));
    return true;
}

bool gpu_job_open(struct gpu_job *job, struct invocation *invocation)
{
    struct call *call = &job->call;
    struct err *err = &invocation->err;
    struct strs gpus;
    *call = (struct call){ invocation->arena, invocation->settings,
                           .entry.began_ms = (uint64_t)clock_wall_ms() };
    /* A program runs among the paths that it was built with. */
    call->settings.values[SET_BASE_DIR] = "";
    if (job->sanitizer &&
        !text_matches(job->sanitizer, STRS("memcheck", "racecheck", "initcheck", "synccheck")))
        return err_set(err, ERR_INVALID,
                       "--sanitize takes memcheck, racecheck, initcheck or synccheck, not '%s'",
                       job->sanitizer);
    if (!call_open_cache(call, err) || !call_list_gpus(call, &gpus, err))
        return false;
    call->facts = (struct facts){ .arena = call->arena, .site = &call->site };
    return choose(job, &gpus, err);
}

void gpu_job_release(struct gpu_job *job)
{
    if (job->call.cache.root)
        store_root_trim(job->call.cache.root);
}

bool gpu_job_run(struct gpu_job *job, const char *label, struct stage stage, struct result *result,
                 struct err *err)
{
    struct call *call = &job->call;
    struct execution execution = { .lowering.graph.label = label };
    stage.processor = stage.tool == TOOL_RUN ? machine_processor() : "";
    stage.dir = call->site.dir;
    stage.gpu.name = job->gpu;
    stage.gpu.sanitizer = job->sanitizer;
    LIST_ADD(call->arena, &execution.lowering.graph.nodes)->stage = stage;
    for (size_t i = 0; i < stage.outputs.n; i++)
        *LIST_ADD(call->arena, &execution.lowering.products) =
            (struct product){ .output = i, .is_wanted = true };
    if (!execute_on_farm(call, &execution, err))
        return false;
    *result = execution.outcome.at[0].result;
    return execution.outcome.at[0].fate != NODE_SKIPPED ||
           err_set(err, ERR_INVALID, "the farm's answer has no result");
}
