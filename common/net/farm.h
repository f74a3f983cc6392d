/* farm.h: requests to a server, for agents, workers and subcommands. Safe to share between threads.
 * Connections stay open. The secret is sent only to a server whose certificate the pinned CA
 * signed, or with no pin, one that the system trusts for its name. */
#pragma once
#include "net/join.h"
#include "net/protocol.h"
#include <jansson.h>

/* Borrows the join's strings. Makes no connection yet. */
struct farm *farm_new(const struct join *join);
void farm_free(struct farm *farm);
void farm_release(struct farm **farm);

struct traffic {
    uint64_t sent, received;
};

struct exchange {
    const char *path;
    struct span request;
    /* The request is dropped when this socket is closed at its other end. 0 for none. */
    int cancel_socket;
    struct traffic *traffic; /* added to; may be NULL */
    /* Sees each message of the reply, and gives false to end the request. Without it, `reply` gets
     * the last message. */
    bool (*on_message)(void *context, struct span message, struct err *err);
    void *context;
    struct buf *reply;
    bool compress_hard;
};
bool farm_exchange(struct farm *farm, const struct exchange *exchange, struct err *err);
/* The caller owns the reply. NULL on failure. */
json_t *farm_get_json(struct farm *farm, const char *path, struct err *err);
