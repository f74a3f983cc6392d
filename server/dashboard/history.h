/* history.h: the jobs that the farm has run of late. */
#pragma once
#include "api.h"

struct ended_job {
    const char *id;
    const struct token *token;
    const struct graph *graph;
    const struct outcome *outcome; /* as far as it got */
    const struct err *fault;       /* NULL if the farm did all that was asked */
    int64_t ms;
};
void history_add(struct server *server, const struct ended_job *job);
