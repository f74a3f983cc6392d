#include "net/log.h"
#include "scheduler/state.h"

void work_encode(const struct request_for_work *work, struct buf *out)
{
    const struct needs *needs = &work->needs;
    put_digest(out, &needs->user);
    put_number(out, needs->most_slots);
    put_text(out, needs->team);
    put_text(out, needs->processor);
    put_text(out, needs->gpu);
    put_texts(out, &needs->traits);
    put_digests(out, &needs->code);
    put_digests(out, &needs->lacking);
    put_text(out, work->job_id);
    put_number(out, work->order);
    put_number(out, work->urgency);
    put_number(out, work->peak_name);
    put_bytes(out, work->stage);
}

static void read_body(struct task *task, struct span body)
{
    struct wire in = { task->body = span_copy(&task->arena, body), false };
    struct request_for_work *work = &task->work;
    struct needs *needs = &work->needs;
    needs->user = get_digest(&in);
    needs->most_slots = get_number(&in);
    needs->team = get_text(&in);
    needs->processor = get_text(&in);
    needs->gpu = get_text(&in);
    needs->traits = get_texts(&in, &task->arena);
    needs->code = get_digests(&in, &task->arena);
    needs->lacking = get_digests(&in, &task->arena);
    task->lane_key = digest_of((struct span){ task->body.at, task->body.n - in.rest.n });
    work->job_id = get_text(&in);
    work->order = get_number(&in);
    work->urgency = get_number(&in);
    work->peak_name = get_number(&in);
    work->stage = get_bytes(&in);
}

static void state_encode(const struct task_state *state, struct buf *out)
{
    put_digest(out, &state->worker);
    put_digest(out, &state->preview.early);
    put_number(out, state->lease);
    put_number(out, state->memory);
    put_number(out, state->strikes);
    put_number(out, state->server_count);
    for (size_t i = 0; i < state->server_count; i++)
        put_number(out, state->servers[i]);
    put_digest(out, &state->preview.last);
}

static void state_decode(struct span bytes, struct task_state *state)
{
    struct wire in = { bytes, false };
    state->worker = get_digest(&in);
    state->preview.early = get_digest(&in);
    state->lease = get_number(&in);
    state->memory = get_number(&in);
    state->strikes = get_number(&in);
    state->server_count = get_count(&in, MOST_SERVERS);
    for (size_t i = 0; i < state->server_count; i++)
        state->servers[i] = get_number(&in);
    state->preview.last = get_digest(&in);
}

struct task *task_find(struct scheduler *scheduler, const struct digest *key)
{
    return index_find(&scheduler->indexes[RECORD_TASK], key);
}

static struct peak *peak_of(struct scheduler *scheduler, const struct task *task)
{
    return &scheduler->peaks[task->work.peak_name % PEAK_CELLS];
}

struct task *task_new(struct scheduler *scheduler, const struct digest *key, struct span body)
{
    struct task *task = index_add(&scheduler->indexes[RECORD_TASK], key, sizeof *task);
    read_body(task, body);
    task->share = share_hold(scheduler, &task->work.needs.user);
    task->since_ms = scheduler->now_ms;
    const struct peak *peak = peak_of(scheduler, task);
    if (!*task->work.needs.gpu)
        task->state.memory = peak->name == task->work.peak_name ? peak->memory : UNKNOWN_PEAK;
    LIST_INSERT_HEAD(&scheduler->tasks, task, of_all);
    return task;
}

void task_free(struct scheduler *scheduler, struct task *task)
{
    task_take_out(scheduler, task);
    LIST_REMOVE(task, of_all);
    share_drop(scheduler, task->share);
    arena_release(&task->arena);
    index_remove(&scheduler->indexes[RECORD_TASK], task);
}

void task_propose(struct scheduler *scheduler, struct task *task, const struct task_state *state,
                  const struct event *event)
{
    BUF(encoded);
    BUF(note);
    state_encode(state, &encoded);
    if (event)
        event_encode(event, &note);
    record_propose(scheduler, &task->record,
                   (struct change){ RECORD_TASK,
                                    .body = task->record.version ? (struct span){ 0 } : task->body,
                                    buf_span(&encoded), buf_span(&note) });
}

void task_propose_end(struct scheduler *scheduler, struct task *task, const struct event *event)
{
    BUF(note);
    if (event)
        event_encode(event, &note);
    record_propose_removal(scheduler, &task->record, RECORD_TASK, buf_span(&note));
}

void task_propose_retry(struct scheduler *scheduler, struct task *task, unsigned strikes,
                        const struct err *why)
{
    struct event fault = { EVENT_FAULT, .fault = *why };
    struct task_state state = task->state;
    state.lease = 0;
    state.strikes += strikes;
    /* It may have been killed for memory, so the next run has less company. */
    if (strikes == STRIKES_FOR_A_CRASH)
        state.memory *= 2;
    if (*task->work.needs.gpu || state.strikes >= MOST_STRIKES)
        task_propose_end(scheduler, task, &fault);
    else
        task_propose(scheduler, task, &state, &fault);
}

/* Gives whether that differs from the record. */
static bool list_waiting_servers(struct scheduler *scheduler, const struct task *task,
                                 struct task_state *state)
{
    bool was_listed = false, is_listed = !LIST_EMPTY(&task->watches);
    state->server_count = 0;
    for (size_t i = 0; i < task->state.server_count; i++) {
        uint64_t id = task->state.servers[i];
        was_listed |= id == scheduler->id;
        if (id == scheduler->id ? is_listed : peer_is_alive(scheduler, id))
            state->servers[state->server_count++] = id;
    }
    if (!is_listed || was_listed || state->server_count == MOST_SERVERS)
        return state->server_count != task->state.server_count;
    state->servers[state->server_count++] = scheduler->id;
    return true;
}

void task_settle(struct scheduler *scheduler, struct task *task)
{
    struct task_state state = task->state;
    struct err lost;
    if (task->finished_as || (task->record.is_pending && !scheduler->outage.code))
        return;
    bool differs = list_waiting_servers(scheduler, task, &state);
    if (!task->record.version && LIST_EMPTY(&task->watches)) {
        task_free(scheduler, task);
    } else if (!state.server_count) {
        task_propose_end(scheduler, task, NULL);
    } else if (differs || !task->record.version) {
        task_propose(scheduler, task, &state, NULL);
    } else if (state.lease && !task->worker) {
        err_set(&lost, ERR_FAULT, "the stage was given up when its worker was lost");
        task_propose_retry(scheduler, task, STRIKES_FOR_A_CRASH, &lost);
    }
}

void tasks_settle(struct scheduler *scheduler)
{
    for (struct task *task = LIST_FIRST(&scheduler->tasks), *next; task; task = next) {
        next = LIST_NEXT(task, of_all);
        task_settle(scheduler, task);
    }
}

void task_refuse(struct scheduler *scheduler, struct task *task, const struct err *why)
{
    task_tell_watchers(task, &(struct event){ EVENT_FAULT, .fault = *why });
    task_settle(scheduler, task);
}

static void judge_worker(struct scheduler *scheduler, struct worker *worker,
                         const struct event *event)
{
    if (event->kind == EVENT_RESULT) {
        worker->faults = 0;
        worker->aside_until_ms = 0;
    }
    /* A tool that crashes may do so on any worker, so only the machine's own failures count. */
    if (event->kind == EVENT_FAULT && event->fault.code == ERR_SYSTEM &&
        ++worker->faults >= FAULTS_TO_SET_ASIDE) {
        worker->aside_until_ms = scheduler->now_ms + ASIDE_MS;
        LOG("worker-set-aside", "worker", worker->offer.name, "why", event->fault.text);
    }
}

static void finish(struct scheduler *scheduler, struct task *task, const struct event *event,
                   struct span encoded)
{
    task_tell_watchers(task, event);
    if (event->kind == EVENT_RESULT) {
        task->finished_as = ++scheduler->stages_run;
        *peak_of(scheduler, task) =
            (struct peak){ task->work.peak_name, event->result.peak_memory };
    }
    if (!task->finished_as || !result_ok(&event->result) || *task->work.needs.gpu) {
        task_free(scheduler, task);
        return;
    }
    task->result = span_copy(&task->arena, encoded);
    task_put_aside_as_finished(scheduler, task);
}

/* Nobody was listed as waiting, but a job of ours may have begun to since. */
static void withdraw(struct scheduler *scheduler, struct task *task)
{
    struct err lost;
    if (task->worker)
        worker_wake(task->worker);
    task_take_out(scheduler, task);
    task->state = (struct task_state){ .memory = task->state.memory };
    if (*task->work.needs.gpu && !err_set(&lost, ERR_FAULT, "the farm lost the GPU job"))
        task_refuse(scheduler, task, &lost);
    else
        task_settle(scheduler, task);
}

static void take_state(struct scheduler *scheduler, struct task *task, struct span state)
{
    struct task_state old = task->state;
    bool had_worker = task->worker;
    task_take_out(scheduler, task);
    state_decode(state, &task->state);
    if (!digest_equal(&old.preview.early, &task->state.preview.early) &&
        digest_is_set(&task->state.preview.early))
        task_tell_watchers(task, &(struct event){ EVENT_EARLY, .preview = task->state.preview });
    task->is_newly_leased &= old.lease == task->state.lease;
    if (!task->state.lease) {
        task->since_ms = old.lease ? scheduler->now_ms : task->since_ms;
        task_put_in_lane(scheduler, task);
        return;
    }
    /* A lease that we knew keeps its lost worker lost. A new one may be ahead of its worker. */
    if (old.lease == task->state.lease && !had_worker)
        return;
    struct worker *worker = worker_get(scheduler, &task->state.worker);
    struct watch *watch;
    task_put_with(scheduler, task, worker);
    if (old.lease == task->state.lease)
        return;
    task->is_newly_leased = task->state.lease == task->proposed_lease;
    worker_wake(worker);
    LIST_FOREACH (watch, &task->watches, of_task)
        watch->seat->last_worker = worker->record.key;
}

/* Another server may have asked for the same stage just before this one did. */
static struct task *task_for(struct scheduler *scheduler, const struct change *change)
{
    struct task *task = task_find(scheduler, &change->key);
    struct watch *watch;
    if (task && task->finished_as) {
        task_free(scheduler, task);
        task = NULL;
    }
    if (!task)
        return task_new(scheduler, &change->key, change->body);
    if (change->body.n && !span_equal(change->body, task->body))
        LIST_FOREACH (watch, &task->watches, of_task)
            watch->shared = true;
    return task;
}

void task_apply(struct scheduler *scheduler, const struct change *change)
{
    ARENA(arena);
    struct event event = { 0 };
    struct task *task = task_for(scheduler, change);
    struct worker *holder = task->state.lease ? worker_find(scheduler, &task->state.worker) : NULL;
    task->record = (struct record){ change->key, change->after };
    if (change->note.n)
        event_decode(&(struct wire){ change->note, false }, &arena, &event);
    if (holder)
        judge_worker(scheduler, holder, &event);
    if (change->after) {
        take_state(scheduler, task, change->state);
        task_settle(scheduler, task);
    } else if (change->note.n) {
        finish(scheduler, task, &event, change->note);
    } else {
        withdraw(scheduler, task);
    }
}
