/* history.h: the jobs that the farm has run of late, and how busy it has been. */
#pragma once
#include "api.h"

struct dashboard {
    struct metrics *metrics;
    struct teams *teams;

    pthread_t sampler;
    pthread_mutex_t lock;
    pthread_cond_t stopping;
    bool is_stopping;
};
bool history_start(struct server *server, struct arena *arena, struct err *err);
void history_stop(struct server *server);

struct ended_job {
    const char *id;
    const struct token *token;
    const struct graph *graph;     /* may be NULL */
    const struct outcome *outcome; /* as far as it got; may be NULL */
    const struct err *fault;       /* NULL if the farm did all that was asked */
    int64_t ms;
};
/* Logs and counts the job, and tells all of the farm's servers. A job that lacked files is only
 * logged, because it comes again with them. */
void history_add(struct server *server, const struct ended_job *job);
