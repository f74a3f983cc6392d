/* http.h: HTTPS requests, authenticated and routed. Each connection has a thread, so a handler
 * may block. */
#pragma once
#include "net/json.h"
#include "net/protocol.h"
#include "tokens.h"

struct request {
    struct arena arena; /* lives until the reply has been sent */
    void *context;
    struct token token;
    struct wire in; /* a POST's body, expanded */
    int socket;

    /* A handler fills in one of these. With none, the reply is one empty message. */
    struct buf message;
    json_t *json;
    const char *text;
    struct stream {
        /* Adds messages with stream_send. Returns within HEARTBEAT_MS; false after the last. */
        bool (*next)(void *state, struct buf *frames);
        void (*release)(void *state);
        void *state;
    } stream;
};
/* `hard` is as for message_compress. */
void stream_send(struct buf *frames, struct span message, bool hard);
/* Waits until `wake`, an eventfd, is written or the time is up. False if the peer has gone. */
bool request_wait(const struct request *request, int wake, int timeout_ms);

enum access { ANYONE, ANY_TOKEN, CLIENTS, WORKERS };
struct route {
    const char *method, *path;
    enum access access;
    bool (*handle)(struct request *request, struct err *err);
};

struct http {
    const struct route *routes; /* ends with a zeroed one */
    void *context;
    struct tokens *tokens;
    const char *identity_pem;
    struct MHD_Daemon *daemon;
};
/* Binds HOST:PORT and gives the socket, or -1. Port 0 picks a free one. */
int http_listen(const char *host, const char *port, unsigned *bound_port, struct err *err);
bool http_start(struct http *http, int listener, struct err *err);
/* Closes every connection and waits for the handlers. */
void http_stop(struct http *http);
