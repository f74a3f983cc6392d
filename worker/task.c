#include "task.h"
#include "base/clock.h"
#include "front_stage.h"
#include "gpu_stage.h"
#include "graph/runner.h"
#include "net/log.h"
#include "net/pack.h"
#include <stdlib.h>

enum { RESEND_MS = 300, STREAM_MS = 50 };

struct task {
    LIST_ENTRY(task) link;
    struct arena arena;
    struct worker *worker;
    uint64_t id;
    const char *job_id;
    struct span encoded;
    struct stage stage;
    _Atomic bool is_cancelled, is_reported;
    struct gpu_stage gpu_stage;
    struct digests blobs; /* to send with the result */
    int64_t began_ms, streamed_ms;
    uint64_t outputs_sent;
};

static bool send_request(struct task *task, const char *path, struct span body, struct buf *reply,
                         struct err *err)
{
    BUF(request);
    put_text(&request, task->worker->offer.session);
    put_number(&request, task->id);
    buf_add_span(&request, body);
    struct exchange exchange = { path, buf_span(&request), .reply = reply };
    for (int64_t began = clock_ms(); !farm_exchange(task->worker->farm, &exchange, err);) {
        if (err->code != ERR_UNREACHABLE || task->is_cancelled || clock_ms() - began > PATIENCE_MS)
            return false;
        clock_sleep_ms(RESEND_MS);
    }
    return true;
}

static bool fetch(struct task *task, const struct digests *ids, struct err *err)
{
    BUF(request);
    BUF(reply);
    struct worker *worker = task->worker;
    struct digests absent = { 0 };
    EACH (id, ids)
        if (digest_is_set(id) && !store_has(&worker->store, id) &&
            !toolchains_supply(&worker->toolchains, id, &worker->store))
            *LIST_ADD(&task->arena, &absent) = *id;
    put_digests(&request, &absent);
    return !absent.n ||
           (send_request(task, "/v1/work/blobs", buf_span(&request), &reply, err) &&
            pack_unpack(&(struct wire){ buf_span(&reply), false }, &worker->store, NULL, err));
}

static bool fetch_files(struct task *task, struct err *err)
{
    struct digests named = { 0 }, in_trees = { 0 };
    struct tree tree = { 0 };
    stage_list_blobs(&task->stage, &task->arena, &named);
    if (!fetch(task, &named, err) ||
        !stage_read_trees(&task->stage, &task->worker->store, &task->arena, &tree, err))
        return false;
    EACH (entry, &tree)
        if (tree_entry_has_blob(entry))
            *LIST_ADD(&task->arena, &in_trees) = entry->id;
    return fetch(task, &in_trees, err);
}

static bool report(struct task *task, const struct event *event, const struct digests *blobs,
                   struct err *err)
{
    BUF(request);
    event_encode(event, &request);
    return pack_from_store(&request, &task->worker->store, blobs, err) &&
           send_request(task, "/v1/work/report", buf_span(&request), NULL, err);
}

static void stream_output(struct task *task, struct capture *capture)
{
    struct event event = { EVENT_OUTPUT, .result = { .out = buf_span(&capture->out),
                                                     .errors = buf_span(&capture->errors) } };
    if (!(capture->out.n + capture->errors.n) || clock_ms() - task->streamed_ms < STREAM_MS)
        return;
    task->streamed_ms = clock_ms();
    event.serial = ++task->outputs_sent;
    if (report(task, &event, &(struct digests){ 0 }, &event.fault))
        capture->out.n = capture->errors.n = 0;
}

static bool keep_going(void *context, struct workspace *space, struct capture *capture)
{
    struct task *task = context;
    struct event event = { .kind = EVENT_EARLY };
    if (workspace_take_early(space, &event.preview))
        report(task, &event, &(struct digests){ &event.preview.early, 1, 1 }, &event.fault);
    if (task->stage.tool == TOOL_RUN)
        stream_output(task, capture);
    return !task->is_cancelled;
}

static bool run_tool(struct task *task, struct workspace *space, struct result *result,
                     struct err *err)
{
    struct sandbox sandbox = task->worker->sandbox;
    sandbox.keep_going = keep_going;
    sandbox.context = task;
    if (task->stage.tool == TOOL_FRONT)
        return front_stage_run(&task->worker->toolchains, &sandbox, space, result, &task->blobs,
                               err);
    if (!stage_uses_gpu(&task->stage))
        return workspace_build(space, err) && sandbox_run(&sandbox, space, result, err);
    task->gpu_stage = (struct gpu_stage){ gpus_take(&task->worker->gpus, task->stage.gpu.name,
                                                    &task->is_cancelled, err),
                                          &sandbox, space, .is_cancelled = &task->is_cancelled };
    return task->gpu_stage.gpu && gpu_stage_run(&task->gpu_stage, result, err);
}

static bool run_stage(struct task *task, struct workspace *space, struct err *err)
{
    struct event event = { .kind = EVENT_RESULT };
    struct wire in = { task->encoded, false };
    stage_decode(&in, &task->arena, &task->stage);
    if (!wire_end(&in, "the stage", err) || !fetch_files(task, err) ||
        !roots_take(&task->worker->roots, space, err) || !run_tool(task, space, &event.result, err))
        return false;
    EACH (id, &event.result.outputs)
        *LIST_ADD(&task->arena, &task->blobs) = *id;
    event.held_ms = (uint64_t)(clock_ms() - task->began_ms);
    return report(task, &event, &task->blobs, err);
}

static void *run_task(void *context)
{
    struct task *task = context;
    struct worker *worker = task->worker;
    struct workspace space = { &task->arena, &task->stage, &worker->store, .root = NULL };
    struct event fault = { .kind = EVENT_FAULT };
    struct err ignored;
    task->began_ms = clock_ms();
    bool ok = run_stage(task, &space, &fault.fault);
    LOG("stage", "job", task->job_id, "tool", tool_name(task->stage.tool), "end",
        ok ? "done" : fault.fault.text, "ms",
        arena_printf(&task->arena, "%lld", (long long)(clock_ms() - task->began_ms)));
    if (!ok) {
        err_wrap(&fault.fault, "on worker '%s'", worker->offer.name);
        /* To a client, these codes would speak of its own token and connection. */
        if (fault.fault.code != ERR_LIMIT && fault.fault.code != ERR_INVALID &&
            fault.fault.code != ERR_MISSING && fault.fault.code != ERR_SYSTEM &&
            fault.fault.code != ERR_MEMORY)
            fault.fault.code = ERR_FAULT;
        report(task, &fault, &(struct digests){ 0 }, &ignored);
    }
    task->is_reported = true;
    if (task->gpu_stage.gpu)
        gpu_give_back(task->gpu_stage.gpu, task->gpu_stage.faulted);
    roots_give_back(&worker->roots, &space, ok);
    store_root_make_room(worker->store.root);
    arena_release(&task->arena);
    LOCKED(&worker->lock);
    LIST_REMOVE(task, link);
    free(task);
    return NULL;
}

void task_start(struct worker *worker, uint64_t id, const char *job_id, struct span stage)
{
    struct task *task = must_have(calloc(1, sizeof *task));
    task->worker = worker;
    task->id = id;
    task->job_id = arena_strdup(&task->arena, job_id);
    task->encoded = span_copy(&task->arena, stage);
    LOCKED(&worker->lock);
    LIST_INSERT_HEAD(&worker->tasks, task, link);
    thread_detach(run_task, task);
}

void tasks_cancel(struct worker *worker, const struct task_ids *ids)
{
    struct task *task;
    LOCKED(&worker->lock);
    LIST_FOREACH (task, &worker->tasks, link)
        if (!ids || task_ids_has(ids, task->id))
            task->is_cancelled = true;
}

struct task_ids tasks_running(struct worker *worker, struct arena *arena)
{
    struct task_ids ids = { 0 };
    const struct task *task;
    LOCKED(&worker->lock);
    LIST_FOREACH (task, &worker->tasks, link)
        if (!task->is_cancelled && !task->is_reported)
            *LIST_ADD(arena, &ids) = task->id;
    return ids;
}

bool tasks_remain(struct worker *worker)
{
    LOCKED(&worker->lock);
    return !LIST_EMPTY(&worker->tasks);
}
