/* relay.h: stands in for the user's agent inside a front stage (graph/front.h). It answers a graph
 * that the farm has run in an earlier round, and refuses any other after noting it as a question.
 */
#pragma once
#include "base/map.h"
#include "base/thread.h"
#include "graph/front.h"
#include "home/settings.h"

struct relay {
    struct arena arena;
    struct store cache;
    struct strs gpus;
    int listener;
    pthread_t thread;

    pthread_mutex_t lock;
    struct LIST_OF(struct span) questions;
    size_t refusals;
    struct map asked, packed;
    struct buf blobs; /* for FRONT_BLOBS */
};

/* Listens where rnvcc, with these settings, looks for its agent. */
bool relay_start(struct relay *relay, const struct settings *settings, struct err *err);
/* How often a call has been refused for want of an answer. */
size_t relay_refusals(struct relay *relay);
void relay_stop(struct relay *relay);
/* Adds a blob to those that leave the sandbox, and gives its id. Not while calls are served. */
struct digest relay_pack(struct relay *relay, struct span bytes);
void relay_release(struct relay *relay);
