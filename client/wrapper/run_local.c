#include "wrapper/run_local.h"
#include "base/clock.h"
#include "base/thread.h"
#include "graph/runner.h"
#include "graph/workspace.h"
#include "wrapper/slots.h"

enum { SLOT_CHECK_MS = 5 };

struct local_task {
    struct local_run *run;
    struct arena arena;
    struct workspace space;
    size_t node;
    unsigned urgency;
    int slot;
    bool has_begun;
    _Atomic bool is_stopped;
    pthread_t thread;
};

struct local_run {
    struct call *call;
    struct slots slots;
    struct LIST_OF(struct local_task *) tasks;
    size_t running;

    pthread_mutex_t lock;
    pthread_cond_t has_events;
    struct arena event_arena;
    struct LIST_OF(struct event) events;
};

static void post(struct local_task *task, struct event *event)
{
    struct local_run *run = task->run;
    LOCKED(&run->lock);
    event->node = task->node;
    *LIST_ADD(&run->event_arena, &run->events) = *event;
    pthread_cond_signal(&run->has_events);
}

static bool watch(void *context, const struct proc *proc, struct capture *capture)
{
    struct local_task *task = context;
    struct event event = { .kind = EVENT_EARLY };
    (void)proc, (void)capture;
    if (workspace_take_early(&task->space, &event.preview))
        post(task, &event);
    return !task->is_stopped;
}

static bool run_stage(struct local_task *task, struct result *result, struct err *err)
{
    CAPTURE(capture);
    struct workspace *space = &task->space;
    const struct call *call = task->run->call;
    if (!(space->root = dir_make_unique(&task->arena, call->scratch, "stage", err)) ||
        !workspace_build(space, err) || !overlay_env(&task->arena, &space->env, space->root, err))
        return false;
    struct proc proc = {
        site_localise(&call->site, &task->arena, span_of(space->stage->argv.at[0])).at,
        space->stage->argv.at, space->env.at,
        arena_printf(&task->arena, "%s%s", space->root, space->dir), .own_session = true
    };
    int64_t began = clock_ms();
    capture =
        (struct capture){ .terminal = space->stage->terminal, .watch = watch, .context = task };
    if (!proc_capture(&proc, &capture, err))
        return false;
    *result = (struct result){ .ms = (uint64_t)(clock_ms() - began) };
    if (!workspace_collect(space, &capture, result, err))
        return false;
    result_save(space->store, space->stage, result);
    return true;
}

static void *run_task(void *context)
{
    struct local_task *task = context;
    struct event event = { 0 };
    int64_t began = clock_ms();
    event.kind = run_stage(task, &event.result, &event.fault) ? EVENT_RESULT : EVENT_FAULT;
    event.held_ms = (uint64_t)(clock_ms() - began);
    fd_close(&task->slot);
    post(task, &event);
    workspace_release(&task->space);
    return NULL;
}

static bool enqueue(void *context, size_t node, const struct stage *stage, unsigned urgency,
                    struct err *err)
{
    struct local_run *run = context;
    struct call *call = run->call;
    struct local_task *task = NEW(call->arena, struct local_task, 1);
    (void)err;
    *task = (struct local_task){
        run, .space = { &task->arena, stage, &call->cache, .own_files = &call->files },
        .node = node, .urgency = urgency
    };
    *LIST_ADD(call->arena, &run->tasks) = task;
    return true;
}

static void stop(void *context, size_t node)
{
    const struct local_run *run = context;
    EACH (task, &run->tasks)
        if ((*task)->node == node)
            (*task)->is_stopped = true;
}

static bool begin_next(struct local_run *run)
{
    struct local_task *next = NULL;
    EACH (task, &run->tasks)
        if (!(*task)->has_begun && !(*task)->is_stopped &&
            (!next || (*task)->urgency > next->urgency))
            next = *task;
    if (!next)
        return false;
    FD(line, run->running ? -1 : slots_join_line(&run->slots));
    if ((next->slot = run->running ? slots_try(&run->slots) : slots_wait(&run->slots)) < 0)
        return false;
    next->has_begun = true;
    next->thread = thread_start(run_task, next);
    run->running++;
    return true;
}

/* A result is copied, since its task's memory goes before the caller is done with it. */
static void report_events(struct local_run *run, struct runner *runner)
{
    struct arena *arena = run->call->arena;
    LOCKED(&run->lock);
    if (!run->events.n)
        cond_wait_until(&run->has_events, &run->lock, clock_ms() + SLOT_CHECK_MS);
    EACH (event, &run->events) {
        BUF(bytes);
        struct event copy = { .node = event->node };
        event_encode(event, &bytes);
        event_decode(&(struct wire){ span_copy(arena, buf_span(&bytes)), false }, arena, &copy);
        runner_report(runner, &copy);
        run->running -= event->kind != EVENT_EARLY;
    }
    run->events.n = 0;
}

bool run_local(struct call *call, const struct graph *graph, const struct outcome *done,
               struct outcome *outcome, struct err *err)
{
    struct local_run run = { call, slots_open(&call->settings, call->arena),
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .has_events = PTHREAD_COND_INITIALIZER };
    uint64_t began_ms = call_elapsed_ms(call);
    struct runner *runner = runner_new(call->arena, graph, &call->cache, enqueue, stop, &run);
    for (size_t node = 0; node < done->n; node++)
        runner_report(runner, &(struct event){
                                  done->at[node].fate == NODE_SKIPPED ? EVENT_FAULT : EVENT_RESULT,
                                  node, .result = done->at[node].result, .shared = true });
    bool ok;
    while ((ok = runner_advance(runner, err)) && !runner_done(runner)) {
        while (begin_next(&run))
            continue;
        report_events(&run, runner);
    }
    EACH (task, &run.tasks)
        (*task)->is_stopped = true;
    EACH (task, &run.tasks) {
        if ((*task)->has_begun)
            pthread_join((*task)->thread, NULL);
        arena_release(&(*task)->arena);
    }
    arena_release(&run.event_arena);
    *outcome = *runner_outcome(runner);
    call->entry.cores = run.slots.count;
    timeline_add_run(&call->entry.timeline, call->arena, graph, outcome, began_ms,
                     call_elapsed_ms(call));
    return ok;
}
