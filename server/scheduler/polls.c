/* The workers' side. Each call proposes and catches up until the ledger shows what it wants. */
#include "scheduler/state.h"

static struct digest worker_key(const struct worker_name *name)
{
    BUF(bytes);
    put_digest(&bytes, &name->owner);
    put_text(&bytes, name->session);
    return digest_of(buf_span(&bytes));
}

/* A task whose lease is only proposed has the lease 0. */
static struct task *find_lease(const struct worker *worker, uint64_t id)
{
    struct task *task = worker && id ? TAILQ_FIRST(&worker->tasks) : NULL;
    while (task && task->state.lease != id)
        task = TAILQ_NEXT(task, link);
    return task;
}

static bool is_current(const struct scheduler *scheduler, const struct worker *worker,
                       struct span body)
{
    return worker && worker->record.version && span_equal(worker->body, body) &&
           scheduler->now_ms - worker->seen_ms < RENEW_MS;
}

/* Always catches up, because the worker's last reports may have gone to other servers. */
static struct worker *renew(struct scheduler *scheduler, const struct poll *poll, struct err *err)
{
    BUF(body);
    struct digest key = worker_key(&poll->name);
    put_text(&body, poll->team);
    buf_add_span(&body, poll->offer);
    for (;;) {
        struct worker *worker = worker_get(scheduler, &key);
        if (!is_current(scheduler, worker, buf_span(&body)) && !worker->record.is_pending)
            worker_propose(scheduler, worker, buf_span(&body), worker->is_retiring);
        if (!ledger_catch_up(scheduler, err))
            return NULL;
        if (is_current(scheduler, worker = worker_find(scheduler, &key), buf_span(&body)))
            return worker;
    }
}

bool scheduler_poll(struct scheduler *scheduler, const struct poll *poll, struct err *err)
{
    static const struct err dropped = { ERR_FAULT,
                                        "the stage was lost on its way to or from a worker" };
    struct task *task;
    SCHEDULING(scheduler);
    struct worker *worker = renew(scheduler, poll, err);
    if (!worker)
        return false;
    worker_wake(worker);
    worker->poll = poll;
    scheduler->should_dispatch = true;
    TAILQ_FOREACH (task, &worker->tasks, link)
        if (task->is_newly_leased)
            worker_wake(worker);
        else if (!task->record.is_pending && !task_ids_has(&poll->running, task->state.lease))
            task_propose_retry(scheduler, task, STRIKES_FOR_LOST_ORDERS, &dropped);
    EACH (id, &poll->running)
        if (!find_lease(worker, *id))
            worker_wake(worker);
    return true;
}

static bool has_undecided_tasks(const struct worker *worker)
{
    const struct task *task;
    TAILQ_FOREACH (task, &worker->tasks, link)
        if (task->record.is_pending)
            return true;
    return false;
}

static void write_orders(const struct worker *worker, const struct poll *poll, struct buf *out)
{
    ARENA(arena);
    struct task_ids cancels = { 0 };
    struct task *task;
    EACH (id, &poll->running)
        if (!find_lease(worker, *id))
            *LIST_ADD(&arena, &cancels) = *id;
    task_ids_encode(&cancels, out);
    TAILQ_FOREACH (task, &worker->tasks, link)
        if (task->is_newly_leased && task->state.lease) {
            put_number(out, task->state.lease);
            put_text(out, task->work.job_id);
            put_bytes(out, task->work.stage);
            task->is_newly_leased = false;
        }
}

void scheduler_take_orders(struct scheduler *scheduler, const struct poll *poll, struct buf *out)
{
    struct digest key = worker_key(&poll->name);
    struct err ignored;
    SCHEDULING(scheduler);
    struct worker *worker = worker_find(scheduler, &key);
    /* A newer poll of the same worker may have taken over. */
    bool is_ours = worker && worker->poll == poll;
    if (is_ours)
        worker->poll = NULL;
    if (is_ours && has_undecided_tasks(worker))
        is_ours = ledger_catch_up(scheduler, &ignored) && (worker = worker_find(scheduler, &key));
    if (is_ours)
        write_orders(worker, poll, out);
    else
        task_ids_encode(&(struct task_ids){ 0 }, out);
}

bool scheduler_retire(struct scheduler *scheduler, const struct worker_name *name, bool gone,
                      struct err *err)
{
    struct digest key = worker_key(name);
    SCHEDULING(scheduler);
    while (ledger_catch_up(scheduler, err)) {
        struct worker *worker = worker_find(scheduler, &key);
        if (!worker || !worker->record.version || (worker->is_retiring && !gone))
            return true;
        if (!worker->record.is_pending && gone)
            record_propose_removal(scheduler, &worker->record, RECORD_WORKER, span_of("left"));
        else if (!worker->record.is_pending)
            worker_propose(scheduler, worker, worker->body, true);
    }
    return false;
}

bool scheduler_find_task(struct scheduler *scheduler, const struct worker_name *name, uint64_t id,
                         struct arena *arena, const char **team, struct stage *stage,
                         struct err *err)
{
    struct digest key = worker_key(name);
    SCHEDULING(scheduler);
    /* The server that gave the lease may be ahead of this one. */
    if (!find_lease(worker_find(scheduler, &key), id) && !ledger_catch_up(scheduler, err))
        return false;
    const struct task *task = find_lease(worker_find(scheduler, &key), id);
    if (!task)
        return err_set(err, ERR_NOT_FOUND, "the stage is no longer this worker's");
    *team = arena_strdup(arena, task->work.needs.team);
    stage_decode(&(struct wire){ span_copy(arena, task->work.stage), false }, arena, stage);
    return true;
}

static void propose_more_room(struct scheduler *scheduler, struct task *task,
                              const struct event *event)
{
    struct task_state state = task->state;
    struct event final = *event;
    state.lease = 0;
    state.memory = task->worker->offer.memory + 1;
    state.strikes += STRIKES_FOR_A_BROKEN_MACHINE;
    final.fault.code = ERR_LIMIT;
    if (!*task->work.needs.gpu && state.strikes < MOST_STRIKES &&
        policy_has_worker_with(scheduler, task, state.memory))
        task_propose(scheduler, task, &state, NULL);
    else
        task_propose_end(scheduler, task, &final);
}

static void propose_report(struct scheduler *scheduler, struct task *task,
                           const struct event *event)
{
    struct task_state state = task->state;
    state.preview = event->preview;
    if (event->kind == EVENT_EARLY)
        task_propose(scheduler, task, &state, NULL);
    else if (event->fault.code == ERR_MEMORY)
        propose_more_room(scheduler, task, event);
    else if (event->fault.code == ERR_FAULT)
        task_propose_retry(scheduler, task, STRIKES_FOR_A_CRASH, &event->fault);
    else if (event->fault.code == ERR_SYSTEM)
        task_propose_retry(scheduler, task, STRIKES_FOR_A_BROKEN_MACHINE, &event->fault);
    else
        task_propose_end(scheduler, task, event);
}

static bool pass_on_output(struct scheduler *scheduler, const struct task *task,
                           const struct event *event, struct err *err)
{
    BUF(news);
    event_encode(event, &news);
    news_propose(scheduler, TOPIC_OUTPUT, &task->record.key, buf_span(&news));
    return ledger_catch_up(scheduler, err);
}

bool scheduler_report(struct scheduler *scheduler, const struct worker_name *name, uint64_t id,
                      const struct event *event, struct err *err)
{
    struct digest key = worker_key(name);
    SCHEDULING(scheduler);
    do {
        struct task *task = find_lease(worker_find(scheduler, &key), id);
        if (!task || (event->kind == EVENT_EARLY &&
                      digest_equal(&event->preview.early, &task->state.preview.early)))
            return true;
        if (event->kind == EVENT_OUTPUT)
            return pass_on_output(scheduler, task, event, err);
        if (!task->record.is_pending)
            propose_report(scheduler, task, event);
    } while (ledger_catch_up(scheduler, err));
    return false;
}
