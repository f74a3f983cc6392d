/* http.h: HTTPS requests, authenticated and routed. Each connection has a thread, so a handler
 * may block. */
#pragma once
#include "net/json.h"
#include "net/protocol.h"
#include "tokens.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"

struct request {
    struct arena arena; /* lives until the reply has been sent */
    void *context;
    struct token token;
    const char *tail; /* what the route's '*' stands for */
    struct wire in;   /* a POST's body, expanded unless the route is plain */
    struct MHD_Connection *connection;
    int socket;

    unsigned status;     /* of the reply; 0 for 200 */
    struct strs headers; /* of the reply: a name, its value, and so on */
    const char *type;    /* with a media type, `message` is sent as it is */
    /* A handler fills in one of these. With none, the reply is one empty message. */
    struct buf message;
    json_t *json;
    struct stream {
        /* Adds messages with stream_send. Returns within HEARTBEAT_MS; false after the last. */
        bool (*next)(void *state, struct buf *frames);
        void (*release)(void *state);
        void *state;
    } stream;
};
/* NULL if the request has none of that name. */
const char *request_header(const struct request *request, const char *name);
const char *request_query(const struct request *request, const char *name);
/* `hard` is as for message_compress. */
void stream_send(struct buf *frames, struct span message, bool hard);
/* Waits until `wake`, an eventfd, is written or the time is up. False if the peer has gone. */
bool request_wait(const struct request *request, int wake, int timeout_ms);

enum access { ANYONE, ANY_TOKEN, CLIENTS, WORKERS };
struct route {
    const char *method, *path; /* a path that ends in '*' is a prefix */
    enum access access;
    bool (*handle)(struct request *request, struct err *err);
    /* Unless 0, the body is no zstd message but plain bytes, and at most this many. */
    size_t most_plain_bytes;
};

struct http {
    const struct route *const *routes; /* tables that end with a zeroed route, then NULL */
    void *context;
    struct tokens *tokens;
    struct gate *gate;
    _Atomic unsigned client_posts; /* that are being answered */
    struct MHD_Daemon *daemon;
};
/* Binds HOST:PORT and gives the socket, or -1. Port 0 picks a free one. */
int http_listen(const char *host, const char *port, unsigned *bound_port, struct err *err);
/* Serves the certificate of certificate.h. */
bool http_start(struct http *http, int listener, struct err *err);
/* Shuts connections that have not shown a token in time. Call it a few times a second. */
void http_tick(struct http *http);
/* Closes every connection and waits for the handlers. */
void http_stop(struct http *http);
