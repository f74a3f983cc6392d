#include "net/log.h"
#include "scheduler_state.h"
#include <stdlib.h>
#include <sys/eventfd.h>

struct share *share_hold(struct scheduler *scheduler, const char *user)
{
    struct share *share;
    LIST_FOREACH (share, &scheduler->shares, link)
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

void share_drop(struct share *share)
{
    if (--share->holders)
        return;
    LIST_REMOVE(share, link);
    arena_release(&share->arena);
    free(share);
}

void worker_wake(const struct worker *worker)
{
    if (worker->wake >= 0)
        eventfd_write(worker->wake, 1);
}

/* The one place where a task changes hands. `list` is NULL to take it out of all. */
void task_move(struct task *task, struct tasks *list, struct worker *worker)
{
    if (task->list)
        TAILQ_REMOVE(task->list, task, link);
    if (task->worker) {
        task->worker->busy -= !task->gpu;
        task->worker->memory_in_use -= task->memory;
        task->share->running--;
    }
    task->list = list;
    task->worker = worker;
    task->is_sent = false;
    if (list)
        TAILQ_INSERT_TAIL(list, task, link);
    if (worker) {
        worker->busy += !task->gpu;
        worker->memory_in_use += task->memory;
        task->share->running++;
        worker_wake(worker);
    }
}

void task_free(struct task *task)
{
    task_move(task, NULL, NULL);
    LIST_REMOVE(task, in_bucket);
    share_drop(task->share);
    arena_release(&task->arena);
    free(task);
}

void watch_post(struct watch *watch, const struct event *event)
{
    struct letter *letter = must_have(calloc(1, sizeof *letter));
    letter->node = watch->node;
    letter->shared = watch->shared;
    event_encode(event, &letter->event);
    STAILQ_INSERT_TAIL(&watch->seat->letters, letter, link);
    eventfd_write(watch->seat->wake, 1);
}

void watch_end(struct watch *watch)
{
    LIST_REMOVE(watch, of_task);
    LIST_REMOVE(watch, of_seat);
}

void task_tell_watchers(struct task *task, const struct event *event)
{
    for (struct watch *watch = LIST_FIRST(&task->watches), *next; watch; watch = next) {
        next = LIST_NEXT(watch, of_task);
        watch_post(watch, event);
        if (event->kind >= EVENT_RESULT)
            watch_end(watch);
    }
}

void task_fail(struct task *task, const struct err *err)
{
    task_tell_watchers(task, &(struct event){ EVENT_FAULT, .fault = *err });
    task_free(task);
}

void task_retry(struct scheduler *scheduler, struct task *task, const struct err *why)
{
    if (task->is_cancelled || task->gpu || task->attempts >= MOST_ATTEMPTS)
        task_fail(task, why);
    else
        task_move(task, &scheduler->queue, NULL);
}

static bool has_all(const struct worker *worker, const struct digests *ids)
{
    EACH (id, ids)
        if (!digests_has(&worker->offer.tools, id))
            return false;
    return true;
}

static bool serves(const struct worker *worker, const char *team)
{
    return !*worker->team || text_is(worker->team, team);
}

/* With `if_sent`, as it would be once the client has sent what the store lacks. */
static bool can_run(const struct worker *worker, const struct task *task, bool if_sent)
{
    EACH (trait, &task->traits)
        if (!strs_has(&worker->offer.traits, *trait))
            return false;
    return !worker->is_retiring && serves(worker, task->team) &&
           (!*task->processor || text_is(worker->offer.processor, task->processor)) &&
           (!task->gpu || strs_has(&worker->offer.gpus, task->gpu)) &&
           (task->gpu || !worker->offer.own_tools_only || has_all(worker, &task->code)) &&
           (if_sent || has_all(worker, &task->lacking));
}

static bool anyone_can_run(struct scheduler *scheduler, const struct task *task, bool if_sent)
{
    const struct worker *worker;
    LIST_FOREACH (worker, &scheduler->workers, link)
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not see that LIST_REMOVE unlinks.
        if (can_run(worker, task, if_sent))
            return true;
    return false;
}

static uint64_t free_slots(const struct worker *worker)
{
    bool is_open = !worker->is_retiring && worker->busy < worker->offer.slots;
    return is_open ? worker->offer.slots - worker->busy : 0;
}

static bool has_room_for(const struct worker *worker, const struct task *task)
{
    if (!task->gpu)
        return free_slots(worker) &&
               (!worker->busy || worker->memory_in_use + task->memory <= worker->offer.memory);
    long idle = 0;
    const struct task *other;
    EACH (gpu, &worker->offer.gpus)
        idle += text_is(*gpu, task->gpu);
    TAILQ_FOREACH (other, &worker->tasks, link)
        idle -= text_is(other->gpu, task->gpu);
    return idle > 0;
}

/* A worker that is set aside gets only what no other could run. */
static struct worker *choose_worker(struct scheduler *scheduler, const struct task *task)
{
    const struct digest *preferred = &LIST_FIRST(&task->watches)->seat->last_worker;
    struct worker *best = NULL, *last_resort = NULL, *worker;
    bool has_sound_worker = false;
    LIST_FOREACH (worker, &scheduler->workers, link) {
        bool is_aside = scheduler->now_ms < worker->aside_until_ms;
        if (!can_run(worker, task, false))
            continue;
        has_sound_worker |= !is_aside;
        /* A worker between polls may be dead, and gets its turn when it polls again. */
        if (worker->wake < 0 || !has_room_for(worker, task))
            continue;
        if (is_aside)
            last_resort = worker;
        else if (digest_equal(&worker->id, preferred))
            return worker;
        else if (!best || free_slots(worker) > free_slots(best))
            best = worker;
    }
    return has_sound_worker ? best : last_resort;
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
    LIST_FOREACH (worker, &scheduler->workers, link)
        if (worker->wake >= 0 && (free_slots(worker) || worker->offer.gpus.n))
            return true;
    return false;
}

void scheduler_dispatch(struct scheduler *scheduler)
{
    while (!TAILQ_EMPTY(&scheduler->queue) && has_room(scheduler)) {
        struct task *best = NULL, *task;
        struct worker *chosen = NULL, *worker;
        TAILQ_FOREACH (task, &scheduler->queue, link)
            if ((!best || goes_before(task, best)) && (worker = choose_worker(scheduler, task))) {
                best = task;
                chosen = worker;
            }
        if (!best)
            return;
        best->attempts++;
        LIST_FIRST(&best->watches)->seat->last_worker = chosen->id;
        task_move(best, &chosen->tasks, chosen);
    }
}

void task_refuse_if_hopeless(struct scheduler *scheduler, struct task *task)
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
    else if (task->gpu)
        err_set(&err, ERR_NO_WORKER, "no worker of this processor type has a working %s",
                task->gpu);
    else
        err_set(&err, ERR_NO_WORKER,
                "no worker can run this team's stages with this %s machine's tools",
                task->processor);
    task_fail(task, &err);
}

void worker_remove(struct scheduler *scheduler, struct worker *worker, const char *why)
{
    struct err err;
    err_set(&err, ERR_FAULT, "the stage was given up when worker '%s' was lost",
            worker->offer.name);
    LOG(why, "worker", worker->offer.name);
    for (struct task *task = TAILQ_FIRST(&worker->tasks), *next; task; task = next) {
        next = TAILQ_NEXT(task, link);
        task_retry(scheduler, task, &err);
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
            worker_remove(scheduler, worker, "worker-lost");
    }
    for (struct task *task = TAILQ_FIRST(&scheduler->queue), *next; task; task = next) {
        next = TAILQ_NEXT(task, link);
        task_refuse_if_hopeless(scheduler, task);
    }
    for (struct task *task = TAILQ_FIRST(&scheduler->finished), *next;
         task && now_ms - task->finished_ms > LINGER_MS; task = next) {
        next = TAILQ_NEXT(task, link);
        task_free(task);
    }
    scheduler_dispatch(scheduler);
}

json_t *scheduler_describe(struct scheduler *scheduler, const char *team)
{
    LOCKED(&scheduler->lock);
    json_t *workers = json_array(), *queues = json_array(), *queue = NULL;
    json_int_t queued = 0;
    const struct worker *worker;
    const struct task *task;
    LIST_FOREACH (worker, &scheduler->workers, link) {
        if (!serves(worker, team))
            continue;
        json_int_t busy_gpus = 0;
        TAILQ_FOREACH (task, &worker->tasks, link)
            busy_gpus += task->gpu != NULL;
        json_array_append_new(
            workers,
            json_pack("{s:o,s:o,s:I,s:I,s:I,s:I,s:o,s:o,s:I,s:o,s:s}", "name",
                      json_text(worker->offer.name), "processor",
                      json_text(worker->offer.processor), "slots", (json_int_t)worker->offer.slots,
                      "busy", (json_int_t)worker->busy, "memory", (json_int_t)worker->offer.memory,
                      "memory_in_use", (json_int_t)worker->memory_in_use, "toolchains",
                      json_texts(&worker->offer.toolchains), "gpus",
                      json_texts(&worker->offer.gpus), "busy_gpus", busy_gpus, "traits",
                      json_texts(&worker->offer.traits), "state",
                      worker->is_retiring                          ? "draining"
                      : scheduler->now_ms < worker->aside_until_ms ? "set-aside"
                                                                   : "ready"));
    }
    TAILQ_FOREACH (task, &scheduler->queue, link) {
        size_t i;
        queued++;
        json_array_foreach (queues, i, queue)
            if (text_is(json_member_text(queue, "processor"), task->processor) &&
                text_is(json_member_text(queue, "gpu"), task->gpu ?: ""))
                break;
        if (i == json_array_size(queues))
            json_array_append_new(queues, queue = json_pack("{s:o,s:o}", "processor",
                                                            json_text(task->processor), "gpu",
                                                            json_text(task->gpu ?: "")));
        json_object_set_new(queue, "queued", json_integer(json_member_number(queue, "queued") + 1));
    }
    return json_pack("{s:o,s:I,s:I,s:o,s:I}", "workers", workers, "jobs",
                     (json_int_t)scheduler->jobs, "queued", queued, "queues", queues, "stages_run",
                     (json_int_t)scheduler->stages_run);
}

void scheduler_listen(struct scheduler *scheduler, enum topic topic,
                      void (*hear)(void *context, struct span news), void *context)
{
    LOCKED(&scheduler->lock);
    scheduler->listeners[topic].hear = hear;
    scheduler->listeners[topic].context = context;
}

void scheduler_announce(struct scheduler *scheduler, enum topic topic, struct span news)
{
    LOCKED(&scheduler->lock);
    if (scheduler->listeners[topic].hear)
        scheduler->listeners[topic].hear(scheduler->listeners[topic].context, news);
}

bool scheduler_has_tool(struct scheduler *scheduler, const struct digest *id)
{
    LOCKED(&scheduler->lock);
    const struct worker *worker;
    LIST_FOREACH (worker, &scheduler->workers, link)
        if (digests_has(&worker->offer.tools, id))
            return true;
    return false;
}
