/* queue.h: a server's or a command's hold on the farm's Redis. */
#pragma once
#include "shared/redis_tokens.h"

/* In a bucket, it shows that a farm with a queue has used it. */
#define FARM_OBJECT "farm"

struct queue {
    bool farm_exists;    /* if set beforehand, no new CA is made */
    struct redis *redis; /* NULL for a server on its own */
    struct redis_tokens *tokens;
};

/* Notes the queue, or that there is none, in the data folder. */
bool queue_remember(const char *data_dir, const char *url, struct err *err);
/* Opens the queue that the data folder names, and exchanges the CA and the tokens with it.
 * If only that exchange fails, the queue is open all the same. */
bool queue_open(struct queue *queue, struct arena *arena, const char *data_dir,
                struct tokens *tokens, struct err *err);
void queue_release(struct queue *queue);
