/* job.h: the graphs that one token has the farm run as one job, with one place in the queue.
 * Its owner adds graphs, calls job_advance, waits for `wake`, and again until they are done. */
#pragma once
#include "api.h"
#include "base/map.h"

/* One graph of a job. */
struct part {
    struct graph graph;
    struct LIST_OF(struct edge) wanted;

    /* Set by job_add. */
    struct job *job;
    struct runner *runner;
    size_t first_node; /* among those of the whole job */
    int64_t began_ms;
    bool is_surveyed;
    uint64_t last_output;
};

struct job {
    struct arena *arena;
    struct server *server;
    const struct token *token;
    const char *id;
    int wake; /* an eventfd */
    /* Sees what a program prints, as it comes. May be NULL. */
    void (*on_output)(void *context, const struct result *printed);
    void *context;

    struct seat *seat;
    struct LIST_OF(struct part *) parts;
    size_t node_count, tool_files;
    struct map trees;
    /* After ERR_MISSING, `absent` says what to send. */
    struct digests absent, unobtainable;
};

/* Reads a graph and its wanted outputs, which are the rest of a message. Borrows the bytes. */
bool part_decode(struct part *part, struct wire *in, struct arena *arena, struct err *err);
/* The wanted outputs that `outcome` has. */
struct digests part_wanted(const struct part *part, const struct outcome *outcome);

struct store job_store(const struct job *job);
bool job_may_use_gpus(const struct token *token, struct err *err);
/* Checks the token's rights and the farm's limits. Neither job nor part may move afterwards. */
bool job_add(struct job *job, struct part *part, struct err *err);
/* Takes the news, and starts what is ready. False ends the job. */
bool job_advance(struct job *job, struct err *err);
bool job_done(const struct job *job);
/* Cancels what still runs. The outcomes stay. It may be called again, or first. */
void job_close(struct job *job);
