#include "gpus.h"
#include "base/clock.h"
#include "base/embed.h"
#include "gpu/description.h"
#include "net/json.h"
#include "net/log.h"

EMBED(self_test_text, SELF_TEST_PATH)
enum { SELF_TEST_MS = 60000, SELF_TEST_TRIES = 2, RETRY_MS = 1000, CHECK_MS = 50 };

static bool passes_self_test(struct gpu *gpu, struct err *err)
{
    static const _Atomic bool never;
    BUF(order);
    smoke_order_encode(
        &(struct smoke_order){ { "self_test.ptx", self_test_text(), .in_comments = true }, 0, 1 },
        &order);
    SCOPED(runner_job_release)
    struct runner_job job = { buf_span(&order), self_test_text(), clock_ms() + SELF_TEST_MS,
                              .is_cancelled = &never };
    struct runner_process *runner = runner_process_start(&gpu->pool->setup, &gpu->access, "");
    bool served = runner_process_serve(runner, &job, err);
    runner_process_free(runner);
    struct span last = buf_span(&job.said);
    for (struct span rest = buf_span(&job.answers), frame; take_frame(&rest, &frame);)
        last = frame;
    return served && (span_contains(last, "\"passed\":true") ||
                      err_set(err, ERR_FAULT, "%.*s", (int)last.n, last.at));
}

static bool is_healthy(struct gpu *gpu)
{
    struct err err;
    for (int tries = 1; !passes_self_test(gpu, &err); tries++) {
        if (tries == SELF_TEST_TRIES) {
            LOG("gpu-withdrawn", "gpu", gpu->name, "uuid", gpu->access.uuid, "why", err.text);
            return false;
        }
        /* The driver may still be clearing away the job that faulted. */
        clock_sleep_ms(RETRY_MS);
    }
    LOG("gpu-checked", "gpu", gpu->name, "uuid", gpu->access.uuid);
    return true;
}

void gpu_give_back(struct gpu *gpu, bool faulted)
{
    runner_process_free(gpu->runner);
    bool healthy = !faulted || is_healthy(gpu);
    gpu->runner = healthy ? runner_process_start(&gpu->pool->setup, &gpu->access, "") : NULL;
    LOCKED(&gpu->pool->lock);
    gpu->is_withdrawn = !healthy;
    gpu->is_held = false;
    pthread_cond_broadcast(&gpu->pool->changed);
}

static void *bring_up(void *gpu)
{
    gpu_give_back(gpu, true);
    return NULL;
}

void gpus_open(struct gpus *gpus, struct arena *arena)
{
    CAPTURE(listing);
    struct err err;
    size_t i;
    const json_t *entry;
    pthread_mutex_init(&gpus->lock, NULL);
    pthread_cond_init(&gpus->changed, NULL);
    if (!proc_capture(&(struct proc){ .argv = STRS(gpus->setup.program, "list") }, &listing, &err))
        LOG("no-gpus", "why", err.text);
    else if (listing.status)
        LOG("no-gpus", "why", buf_span(&listing.errors).at);
    JSON(found, json_loads(buf_span(&listing.out).at, 0, NULL));
    json_array_foreach (found, i, entry)
        *LIST_ADD(arena, &gpus->all) =
            (struct gpu){ gpus, arena_strdup(arena, json_member_text(entry, "name")),
                          .access = { arena_strdup(arena, json_member_text(entry, "number")),
                                      arena_strdup(arena, json_member_text(entry, "uuid")),
                                      path_dir(arena, json_member_text(entry, "driver")),
                                      gpu_access_find_sanitizer(arena) } };
    thread_each(bring_up, gpus->all.at, gpus->all.n, sizeof *gpus->all.at);
}

void gpus_close(struct gpus *gpus)
{
    EACH (gpu, &gpus->all)
        runner_process_free(gpu->runner);
}

struct strs gpus_offered(struct gpus *gpus, struct arena *arena)
{
    struct strs names = { 0 };
    LOCKED(&gpus->lock);
    EACH (gpu, &gpus->all)
        if (!gpu->is_withdrawn)
            strs_add(arena, &names, gpu->name);
    return names;
}

struct gpu *gpus_take(struct gpus *gpus, const char *name, const _Atomic bool *is_cancelled,
                      struct err *err)
{
    LOCKED(&gpus->lock);
    for (bool exists = true; exists && !*is_cancelled;) {
        exists = false;
        EACH (gpu, &gpus->all) {
            if (gpu->is_withdrawn || !text_is(gpu->name, name))
                continue;
            exists = true;
            if (!gpu->is_held) {
                gpu->is_held = true;
                return gpu;
            }
        }
        cond_wait_until(&gpus->changed, &gpus->lock, clock_ms() + CHECK_MS);
    }
    err_set(err, ERR_FAULT, "its %s failed the self-test and was withdrawn", name);
    return NULL;
}
