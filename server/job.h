/* job.h: one graph on its way through the farm, on behalf of one token. Its owner calls
 * job_advance, waits for `wake`, and again until it is done. */
#pragma once
#include "api.h"
#include "base/map.h"

struct job {
    struct arena *arena;
    struct server *server;
    const struct token *token;
    const char *id;
    int wake; /* an eventfd */
    struct graph graph;
    /* Sees what a program prints, as it comes. May be NULL. */
    void (*on_output)(void *context, const struct result *printed);
    void *context;

    /* Set by job_open. */
    struct store store;
    struct runner *runner;
    struct seat *seat;
    /* Filled in when the first stage has to run. After ERR_MISSING, `absent` says what to send. */
    bool is_surveyed;
    struct map trees;
    struct digests absent, unobtainable;
};

/* Checks the token's rights and the farm's limits. The job must not move afterwards. */
bool job_open(struct job *job, struct err *err);
/* Takes the news, and starts what is ready. False ends the job. */
bool job_advance(struct job *job, struct err *err);
/* Cancels what still runs. The runner's outcome stays. It may be called again, or first. */
void job_close(struct job *job);
bool job_may_use_gpus(const struct token *token, struct err *err);
