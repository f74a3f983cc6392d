#include "scheduler.h"
#include "base/thread.h"
#include "net/log.h"
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

enum {
    MOST_JOBS = 4096,
    MOST_ATTEMPTS = 3,
    /* How long a stage waits for a fitting worker after the server starts or a worker is lost. */
    GRACE_MS = 5000,
    TASK_BUCKETS = 1 << 12,
    PEAK_CELLS = 1 << 14,
    UNKNOWN_PEAK = 700 << 20,
    /* A result is stored just before its task ends, so a job can miss both. */
    LINGER_MS = 2000,
};

struct share {
    LIST_ENTRY(share) link;
    struct arena arena;
    const char *user;
    size_t holders, running;
};

struct letter {
    STAILQ_ENTRY(letter) link;
    struct event event;
    struct buf result;
};

struct seat {
    struct arena arena;
    struct scheduler *scheduler;
    const char *team, *job_id;
    struct share *share;
    uint64_t number;
    int wake;
    struct digest last_worker; /* which already holds this job's files */
    STAILQ_HEAD(, letter) letters;
    LIST_HEAD(, watch) watches;
};

struct watch {
    LIST_ENTRY(watch) of_task, of_seat;
    struct seat *seat;
    struct task *task;
    size_t node;
    bool shared;
};

TAILQ_HEAD(tasks, task);
struct task {
    struct arena arena;
    LIST_ENTRY(task) in_bucket;
    TAILQ_ENTRY(task) link;
    struct tasks *list; /* the queue, a worker's tasks, or the finished ones */
    struct worker *worker;
    uint64_t id, job_number, memory;
    struct digest key, early;
    struct span stage, result;
    const char *team, *job_id, *processor;
    struct digests code, lacking;
    struct share *share;
    size_t peak_cell;
    unsigned urgency, attempts;
    bool is_sent, is_cancelled, is_cancel_sent;
    int64_t finished_ms;
    LIST_HEAD(, watch) watches;
};

struct worker {
    struct arena arena;
    LIST_ENTRY(worker) link;
    struct digest id;
    struct span encoded_offer;
    struct worker_offer offer;
    struct tasks tasks;
    uint64_t busy, memory_in_use;
    int wake; /* -1 between polls */
    int64_t seen_ms;
    bool is_retiring;
};

struct scheduler {
    pthread_mutex_t lock;
    LIST_HEAD(, worker) workers;
    LIST_HEAD(, share) shares;
    LIST_HEAD(, task) buckets[TASK_BUCKETS];
    struct tasks queue, finished;
    uint64_t numbers, jobs, stages_run;
    int64_t now_ms, grace_until_ms;
    uint64_t peaks[PEAK_CELLS];
};

static struct share *hold_share(struct scheduler *scheduler, const char *user)
{
    struct share *share;
    LIST_FOREACH(share, &scheduler->shares, link)
    if (text_is(share->user, user))
        break;
    if (!share) {
        share = must_have(calloc(1, sizeof *share));
        share->user = arena_strdup(&share->arena, user);
        LIST_INSERT_HEAD(&scheduler->shares, share, link);
    }
    share->holders++;
    return share;
}

static void drop_share(struct share *share)
{
    if (--share->holders)
        return;
    LIST_REMOVE(share, link);
    arena_release(&share->arena);
    free(share);
}

static void wake_worker(const struct worker *worker)
{
    if (worker->wake >= 0)
        eventfd_write(worker->wake, 1);
}

/* The one place where a task changes hands. `list` is NULL to take it out of all. */
static void move_task(struct task *task, struct tasks *list, struct worker *worker)
{
    if (task->list)
        TAILQ_REMOVE(task->list, task, link);
    if (task->worker) {
        task->worker->busy--;
        task->worker->memory_in_use -= task->memory;
        task->share->running--;
    }
    task->list = list;
    task->worker = worker;
    task->is_sent = false;
    if (list)
        TAILQ_INSERT_TAIL(list, task, link);
    if (worker) {
        worker->busy++;
        worker->memory_in_use += task->memory;
        task->share->running++;
        wake_worker(worker);
    }
}

static void free_task(struct task *task)
{
    move_task(task, NULL, NULL);
    LIST_REMOVE(task, in_bucket);
    drop_share(task->share);
    arena_release(&task->arena);
    free(task);
}

static void post(struct watch *watch, struct event event, struct span result)
{
    struct letter *letter = must_have(calloc(1, sizeof *letter));
    letter->event = event;
    letter->event.node = watch->node;
    letter->event.shared = watch->shared;
    buf_add_span(&letter->result, result);
    STAILQ_INSERT_TAIL(&watch->seat->letters, letter, link);
    eventfd_write(watch->seat->wake, 1);
}

static void unwatch(struct watch *watch)
{
    LIST_REMOVE(watch, of_task);
    LIST_REMOVE(watch, of_seat);
}

static void tell_watchers(struct task *task, const struct event *event)
{
    for (struct watch *watch = LIST_FIRST(&task->watches), *next; watch; watch = next) {
        next = LIST_NEXT(watch, of_task);
        post(watch, *event, task->result);
        if (event->kind != EVENT_EARLY)
            unwatch(watch);
    }
}

static void fail_task(struct task *task, const struct err *err)
{
    tell_watchers(task, &(struct event){ EVENT_FAULT, .fault = *err });
    free_task(task);
}

static void retry_task(struct scheduler *scheduler, struct task *task, const struct err *why)
{
    if (task->is_cancelled || task->attempts >= MOST_ATTEMPTS)
        fail_task(task, why);
    else
        move_task(task, &scheduler->queue, NULL);
}

static bool has_all(const struct worker *worker, const struct digests *ids)
{
    EACH (id, ids)
        if (!digests_has(&worker->offer.tools, id))
            return false;
    return true;
}

/* With `if_sent`, as it would be once the client has sent what the store lacks. */
static bool can_run(const struct worker *worker, const struct task *task, bool if_sent)
{
    return !worker->is_retiring && text_is(worker->offer.processor, task->processor) &&
           (!worker->offer.own_tools_only || has_all(worker, &task->code)) &&
           (if_sent || has_all(worker, &task->lacking));
}

static bool anyone_can_run(struct scheduler *scheduler, const struct task *task, bool if_sent)
{
    const struct worker *worker;
    LIST_FOREACH(worker, &scheduler->workers, link)
    if (can_run(worker, task, if_sent))
        return true;
    return false;
}

static uint64_t free_slots(const struct worker *worker)
{
    bool is_open = !worker->is_retiring && worker->busy < worker->offer.slots;
    return is_open ? worker->offer.slots - worker->busy : 0;
}

static struct worker *choose_worker(struct scheduler *scheduler, const struct task *task)
{
    const struct digest *preferred = &LIST_FIRST(&task->watches)->seat->last_worker;
    struct worker *best = NULL, *worker;
    LIST_FOREACH(worker, &scheduler->workers, link)
    {
        /* A worker between polls may be dead, and gets its turn when it polls again. */
        if (!free_slots(worker) || worker->wake < 0 || !can_run(worker, task, false) ||
            (worker->busy && worker->memory_in_use + task->memory > worker->offer.memory))
            continue;
        if (digest_equal(&worker->id, preferred))
            return worker;
        if (!best || free_slots(worker) > free_slots(best))
            best = worker;
    }
    return best;
}

/* First the user who has least running, then the oldest job, then the longest chain. */
static bool goes_before(const struct task *a, const struct task *b)
{
    if (a->share->running != b->share->running)
        return a->share->running < b->share->running;
    return a->job_number != b->job_number ? a->job_number < b->job_number : a->urgency > b->urgency;
}

static bool has_room(struct scheduler *scheduler)
{
    const struct worker *worker;
    LIST_FOREACH(worker, &scheduler->workers, link)
    if (worker->wake >= 0 && free_slots(worker))
        return true;
    return false;
}

static void dispatch(struct scheduler *scheduler)
{
    while (!TAILQ_EMPTY(&scheduler->queue) && has_room(scheduler)) {
        struct task *best = NULL, *task;
        struct worker *chosen = NULL, *worker;
        TAILQ_FOREACH(task, &scheduler->queue, link)
        if ((!best || goes_before(task, best)) && (worker = choose_worker(scheduler, task))) {
            best = task;
            chosen = worker;
        }
        if (!best)
            return;
        best->attempts++;
        LIST_FIRST(&best->watches)->seat->last_worker = chosen->id;
        move_task(best, &chosen->tasks, chosen);
    }
}

static void refuse_if_hopeless(struct scheduler *scheduler, struct task *task)
{
    struct err err;
    if (anyone_can_run(scheduler, task, false))
        return;
    if (anyone_can_run(scheduler, task, true))
        err_set(&err, ERR_MISSING, "no worker has this stage's tools");
    else if (scheduler->now_ms < scheduler->grace_until_ms)
        return;
    else if (LIST_EMPTY(&scheduler->workers))
        err_set(&err, ERR_NO_WORKER, "the farm has no worker");
    else
        err_set(&err, ERR_NO_WORKER, "no worker can run this %s machine's tools", task->processor);
    fail_task(task, &err);
}

static void remove_worker(struct scheduler *scheduler, struct worker *worker, const char *why)
{
    struct err err;
    err_set(&err, ERR_FAULT, "the stage was given up after it lost %d workers", MOST_ATTEMPTS);
    LOG(why, "worker", worker->offer.name);
    for (struct task *task = TAILQ_FIRST(&worker->tasks), *next; task; task = next) {
        next = TAILQ_NEXT(task, link);
        retry_task(scheduler, task, &err);
        scheduler->grace_until_ms = scheduler->now_ms + GRACE_MS;
    }
    LIST_REMOVE(worker, link);
    arena_release(&worker->arena);
    free(worker);
}

struct scheduler *scheduler_new(int64_t now_ms)
{
    struct scheduler *scheduler = must_have(calloc(1, sizeof *scheduler));
    pthread_mutex_init(&scheduler->lock, NULL);
    TAILQ_INIT(&scheduler->queue);
    TAILQ_INIT(&scheduler->finished);
    scheduler->now_ms = now_ms;
    scheduler->grace_until_ms = now_ms + GRACE_MS;
    /* A late report from before a restart must not match a new task. */
    scheduler->numbers = (uint64_t)now_ms << 20;
    return scheduler;
}

void scheduler_free(struct scheduler *scheduler)
{
    scheduler_tick(scheduler, INT64_MAX - GRACE_MS);
    free(scheduler);
}

void scheduler_tick(struct scheduler *scheduler, int64_t now_ms)
{
    LOCKED(&scheduler->lock);
    scheduler->now_ms = now_ms;
    for (struct worker *worker = LIST_FIRST(&scheduler->workers), *next; worker; worker = next) {
        next = LIST_NEXT(worker, link);
        if (now_ms - worker->seen_ms > SILENCE_MS)
            remove_worker(scheduler, worker, "worker-lost");
    }
    for (struct task *task = TAILQ_FIRST(&scheduler->queue), *next; task; task = next) {
        next = TAILQ_NEXT(task, link);
        refuse_if_hopeless(scheduler, task);
    }
    for (struct task *task = TAILQ_FIRST(&scheduler->finished), *next;
         task && now_ms - task->finished_ms > LINGER_MS; task = next) {
        next = TAILQ_NEXT(task, link);
        free_task(task);
    }
    dispatch(scheduler);
}

json_t *scheduler_describe(struct scheduler *scheduler)
{
    LOCKED(&scheduler->lock);
    json_t *workers = json_array();
    json_int_t queued = 0;
    const struct worker *worker;
    const struct task *task;
    LIST_FOREACH(worker, &scheduler->workers, link)
    json_array_append_new(
        workers,
        json_pack("{s:o,s:o,s:I,s:I,s:I,s:o,s:o}", "name", json_text(worker->offer.name),
                  "processor", json_text(worker->offer.processor), "slots",
                  (json_int_t)worker->offer.slots, "busy", (json_int_t)worker->busy, "memory",
                  (json_int_t)worker->offer.memory, "toolchains",
                  json_texts(&worker->offer.toolchains), "gpus", json_texts(&worker->offer.gpus)));
    TAILQ_FOREACH(task, &scheduler->queue, link)
    queued++;
    return json_pack("{s:o,s:I,s:I,s:I}", "workers", workers, "jobs", (json_int_t)scheduler->jobs,
                     "queued", queued, "stages_run", (json_int_t)scheduler->stages_run);
}

bool scheduler_has_tool(struct scheduler *scheduler, const struct digest *id)
{
    LOCKED(&scheduler->lock);
    const struct worker *worker;
    LIST_FOREACH(worker, &scheduler->workers, link)
    if (digests_has(&worker->offer.tools, id))
        return true;
    return false;
}

struct seat *seat_open(struct scheduler *scheduler, const char *team, const char *user,
                       const char *job_id, int wake, struct err *err)
{
    LOCKED(&scheduler->lock);
    if (scheduler->jobs >= MOST_JOBS) {
        err_set(err, ERR_BUSY, "the farm is at its limit of %d jobs at once", MOST_JOBS);
        return NULL;
    }
    struct seat *seat = must_have(calloc(1, sizeof *seat));
    *seat = (struct seat){ .scheduler = scheduler,
                           .team = team,
                           .job_id = job_id,
                           .wake = wake,
                           .number = scheduler->numbers++,
                           .share = hold_share(scheduler, user) };
    STAILQ_INIT(&seat->letters);
    scheduler->jobs++;
    return seat;
}

static void abandon(struct task *task)
{
    if (!task->is_sent) {
        free_task(task);
        return;
    }
    /* It holds its slot until the worker has stopped it. */
    task->is_cancelled = true;
    wake_worker(task->worker);
}

void seat_close(struct seat *seat)
{
    ARENA(arena);
    struct scheduler *scheduler = seat->scheduler;
    pthread_mutex_lock(&scheduler->lock);
    for (struct watch *watch; (watch = LIST_FIRST(&seat->watches));) {
        unwatch(watch);
        if (LIST_EMPTY(&watch->task->watches))
            abandon(watch->task);
        else if (!watch->shared)
            LIST_FIRST(&watch->task->watches)->shared = false;
    }
    drop_share(seat->share);
    scheduler->jobs--;
    dispatch(scheduler);
    pthread_mutex_unlock(&scheduler->lock);
    for (struct event unread; seat_next_event(seat, &arena, &unread);)
        continue;
    arena_release(&seat->arena);
    free(seat);
}

static struct digests copy_digests(struct arena *arena, const struct digests *ids)
{
    return (struct digests){ (void *)arena_copy(arena, ids->at, ids->n * sizeof *ids->at), ids->n,
                             ids->n };
}

/* An edited file needs about as much memory as it did before the edit. */
static size_t peak_cell_of(const struct stage *stage)
{
    BUF(name);
    put_number(&name, stage->tool);
    put_text(&name, stage->inputs.n ? stage->inputs.at[0].path : "");
    struct digest digest = digest_of(buf_span(&name));
    return digest_number(&digest) % PEAK_CELLS;
}

static struct task *new_task(struct seat *seat, const struct demand *demand,
                             const struct digest *key)
{
    BUF(stage);
    struct scheduler *scheduler = seat->scheduler;
    struct task *task = must_have(calloc(1, sizeof *task));
    struct arena *arena = &task->arena;
    stage_encode(demand->stage, &stage);
    task->stage = span_copy(arena, buf_span(&stage));
    task->team = arena_strdup(arena, seat->team);
    task->job_id = arena_strdup(arena, seat->job_id);
    task->processor = arena_strdup(arena, demand->stage->processor);
    task->code = copy_digests(arena, &demand->code);
    task->lacking = copy_digests(arena, &demand->lacking);
    task->id = scheduler->numbers++;
    task->key = *key;
    task->job_number = seat->number;
    task->urgency = demand->urgency;
    task->peak_cell = peak_cell_of(demand->stage);
    task->memory = scheduler->peaks[task->peak_cell] ?: UNKNOWN_PEAK;
    task->share = seat->share;
    task->share->holders++;
    LIST_INSERT_HEAD(&scheduler->buckets[digest_number(key) % TASK_BUCKETS], task, in_bucket);
    move_task(task, &scheduler->queue, NULL);
    return task;
}

static struct task *find_equal(struct seat *seat, const struct digest *key)
{
    struct task *task;
    LIST_FOREACH(task, &seat->scheduler->buckets[digest_number(key) % TASK_BUCKETS], in_bucket)
    if (digest_equal(&task->key, key) && text_is(task->team, seat->team) && !task->is_cancelled)
        break;
    return task;
}

void seat_submit(struct seat *seat, const struct demand *demand, int64_t now_ms)
{
    struct digest key = stage_key(demand->stage);
    struct scheduler *scheduler = seat->scheduler;
    LOCKED(&scheduler->lock);
    scheduler->now_ms = now_ms;
    struct task *task = find_equal(seat, &key);
    struct watch *watch = NEW(&seat->arena, struct watch, 1);
    *watch = (struct watch){ .seat = seat, .node = demand->node, .shared = task };
    if (task && task->result.n) {
        /* Once only: if it is asked for again, then the store has lost the result. */
        post(watch, (struct event){ .kind = EVENT_RESULT }, task->result);
        free_task(task);
        return;
    }
    watch->task = task = task ? task : new_task(seat, demand, &key);
    LIST_INSERT_HEAD(&task->watches, watch, of_task);
    LIST_INSERT_HEAD(&seat->watches, watch, of_seat);
    if (digest_is_set(&task->early))
        post(watch, (struct event){ EVENT_EARLY, .early = task->early }, task->result);
    if (!watch->shared)
        refuse_if_hopeless(scheduler, task);
    dispatch(scheduler);
}

bool seat_next_event(struct seat *seat, struct arena *arena, struct event *event)
{
    LOCKED(&seat->scheduler->lock);
    struct letter *letter = STAILQ_FIRST(&seat->letters);
    if (!letter)
        return false;
    STAILQ_REMOVE_HEAD(&seat->letters, link);
    *event = letter->event;
    result_decode(&(struct wire){ span_copy(arena, buf_span(&letter->result)), false }, arena,
                  &event->result);
    buf_release(&letter->result);
    free(letter);
    return true;
}

static struct digest worker_id(const struct worker_name *name)
{
    BUF(bytes);
    put_digest(&bytes, &name->owner);
    put_text(&bytes, name->session);
    return digest_of(buf_span(&bytes));
}

static struct worker *find_worker(struct scheduler *scheduler, const struct worker_name *name)
{
    struct digest id = worker_id(name);
    struct worker *worker;
    LIST_FOREACH(worker, &scheduler->workers, link)
    if (digest_equal(&worker->id, &id))
        break;
    return worker;
}

static void update_offer(struct worker *worker, struct span offer)
{
    if (span_equal(worker->encoded_offer, offer))
        return;
    arena_release(&worker->arena);
    worker->encoded_offer = span_copy(&worker->arena, offer);
    offer_decode(&(struct wire){ worker->encoded_offer, false }, &worker->arena, &worker->offer);
}

void scheduler_poll(struct scheduler *scheduler, const struct digest *owner, struct span offer,
                    const struct task_ids *running, int wake, int64_t now_ms)
{
    struct worker_name name = { *owner, get_text(&(struct wire){ offer, false }) };
    struct err dropped;
    err_set(&dropped, ERR_FAULT, "workers dropped the stage %d times", MOST_ATTEMPTS);
    LOCKED(&scheduler->lock);
    struct worker *worker = find_worker(scheduler, &name);
    if (!worker) {
        worker = must_have(calloc(1, sizeof *worker));
        worker->id = worker_id(&name);
        TAILQ_INIT(&worker->tasks);
        LIST_INSERT_HEAD(&scheduler->workers, worker, link);
        update_offer(worker, offer);
        LOG("worker-joined", "worker", worker->offer.name);
    }
    update_offer(worker, offer);
    worker->seen_ms = scheduler->now_ms = now_ms;
    worker->wake = wake;
    for (struct task *task = TAILQ_FIRST(&worker->tasks), *next; task; task = next) {
        next = TAILQ_NEXT(task, link);
        if (task->is_sent && !task_ids_has(running, task->id))
            retry_task(scheduler, task, &dropped);
        else if (!task->is_sent || task->is_cancelled != task->is_cancel_sent)
            wake_worker(worker);
    }
    dispatch(scheduler);
}

void scheduler_take_orders(struct scheduler *scheduler, const struct worker_name *name, int wake,
                           struct buf *out)
{
    ARENA(arena);
    BUF(starts);
    struct task_ids cancels = { 0 };
    struct task *task;
    LOCKED(&scheduler->lock);
    struct worker *worker = find_worker(scheduler, name);
    /* A newer poll of the same worker has taken over if the eventfd is not ours. */
    if (worker && worker->wake == wake) {
        worker->wake = -1;
        TAILQ_FOREACH(task, &worker->tasks, link)
        {
            if (task->is_cancelled) {
                *LIST_ADD(&arena, &cancels) = task->id;
                task->is_cancel_sent = true;
            } else if (!task->is_sent) {
                put_number(&starts, task->id);
                put_text(&starts, task->job_id);
                put_bytes(&starts, task->stage);
                task->is_sent = true;
            }
        }
    }
    task_ids_encode(&cancels, out);
    buf_add_span(out, buf_span(&starts));
}

void scheduler_retire(struct scheduler *scheduler, const struct worker_name *name, bool gone)
{
    LOCKED(&scheduler->lock);
    struct worker *worker = find_worker(scheduler, name);
    if (worker && gone)
        remove_worker(scheduler, worker, "worker-left");
    else if (worker)
        worker->is_retiring = true;
    dispatch(scheduler);
}

static struct task *find_task(struct scheduler *scheduler, const struct worker_name *name,
                              uint64_t id)
{
    struct worker *worker = find_worker(scheduler, name);
    struct task *task = worker ? TAILQ_FIRST(&worker->tasks) : NULL;
    while (task && task->id != id)
        task = TAILQ_NEXT(task, link);
    return task;
}

bool scheduler_find_task(struct scheduler *scheduler, const struct worker_name *name, uint64_t id,
                         struct arena *arena, const char **team, struct stage *stage,
                         struct err *err)
{
    LOCKED(&scheduler->lock);
    const struct task *task = find_task(scheduler, name, id);
    if (!task)
        return err_set(err, ERR_NOT_FOUND, "the stage is no longer this worker's");
    *team = arena_strdup(arena, task->team);
    stage_decode(&(struct wire){ span_copy(arena, task->stage), false }, arena, stage);
    return true;
}

static void finish_task(struct scheduler *scheduler, struct task *task, const struct event *event)
{
    BUF(result);
    result_encode(&event->result, &result);
    task->result = span_copy(&task->arena, buf_span(&result));
    tell_watchers(task, event);
    scheduler->stages_run++;
    scheduler->peaks[task->peak_cell] = event->result.peak_memory + 1;
    task->finished_ms = scheduler->now_ms;
    move_task(task, &scheduler->finished, NULL);
    if (!result_ok(&event->result))
        free_task(task);
}

void scheduler_report(struct scheduler *scheduler, const struct worker_name *name, uint64_t id,
                      const struct event *event)
{
    LOCKED(&scheduler->lock);
    struct task *task = find_task(scheduler, name, id);
    if (!task)
        return;
    if (event->kind == EVENT_EARLY) {
        task->early = event->early;
        tell_watchers(task, event);
    } else if (event->kind == EVENT_RESULT) {
        finish_task(scheduler, task, event);
    } else if (event->fault.code == ERR_FAULT || event->fault.code == ERR_SYSTEM) {
        retry_task(scheduler, task, &event->fault);
    } else {
        fail_task(task, &event->fault);
    }
    dispatch(scheduler);
}
