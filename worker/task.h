/* task.h: the stages that this worker holds. Each has a thread that fetches its files, runs it
 * and reports. */
#pragma once
#include "base/thread.h"
#include "gpus.h"
#include "net/farm.h"
#include "roots.h"
#include "toolchains.h"
#include <sys/queue.h>

struct worker {
    struct worker_offer offer;
    struct farm *farm;
    struct store store;
    struct sandbox sandbox;
    struct toolchains toolchains;
    struct gpus gpus;
    struct roots roots;

    pthread_mutex_t lock;
    LIST_HEAD(, task) tasks;
};

/* Copies its arguments. */
void task_start(struct worker *worker, uint64_t id, const char *job_id, struct span stage);
/* With no ids, cancels all. */
void tasks_cancel(struct worker *worker, const struct task_ids *ids);
bool tasks_remain(struct worker *worker);
/* Those that have been neither cancelled nor reported. */
struct task_ids tasks_running(struct worker *worker, struct arena *arena);
