/* backends.h: where a server keeps its queue, tokens and store: by itself, or in Redis and S3. */
#pragma once
#include "api.h"
#include "shared/queue.h"

struct backends {
    const char *queue_url, *store_url; /* NULL for the server's own */
    uint64_t cache_size, worker_wait_s;

    struct queue queue;
    struct redis_ledger *ledger;
    struct s3 *s3;
};

/* Gives the server its CA, tokens, store and scheduler. Close it even if that fails. */
bool backends_open(struct backends *backends, struct server *server, struct arena *arena,
                   struct err *err);
/* Call it a few times a second. It may block. */
void backends_tend(struct server *server);
void backends_close(struct backends *backends, struct server *server);
