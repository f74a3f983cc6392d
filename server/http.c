#include "http.h"
#include "base/clock.h"
#include "base/file.h"
#include "certificate.h"
#include "gate.h"
#include "net/log.h"
#include <microhttpd.h>
#include <netdb.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>

enum {
    MOST_CONNECTIONS = 8192,
    IDLE_S = 120,
    /* A refusal reaches the peer more surely once its upload has been read. */
    MOST_DRAINED_BYTES = 4 << 20,
    BLOCK_BYTES = 16 << 10,      /* one TLS record */
    CONNECTION_BYTES = 32 << 10, /* for headers and for reading */
};

struct exchange {
    struct request request;
    const struct route *route;
    struct err refusal;
    struct buf body, frames;
    size_t received, frames_sent;
    bool stream_ended, is_counted;
};

void stream_send(struct buf *frames, struct span message, bool hard)
{
    BUF(compressed);
    message_compress(message, hard, &compressed);
    put_frame(frames, buf_span(&compressed));
}

bool request_wait(const struct request *request, int wake, int timeout_ms)
{
    eventfd_t ignored;
    struct pollfd watched[] = { { request->socket, POLLRDHUP, 0 }, { wake, POLLIN, 0 } };
    poll(watched, COUNT(watched), timeout_ms);
    if (watched[1].revents)
        eventfd_read(wake, &ignored);
    return !watched[0].revents;
}

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *request_query(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

static enum MHD_Result send_response(const struct request *request, const char *type,
                                     struct MHD_Response *response)
{
    MHD_add_response_header(must_have(response), MHD_HTTP_HEADER_CONTENT_TYPE, type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_X_CONTENT_TYPE_OPTIONS, "nosniff");
    for (size_t i = 0; i + 1 < request->headers.n; i += 2)
        MHD_add_response_header(response, request->headers.at[i], request->headers.at[i + 1]);
    enum MHD_Result result =
        MHD_queue_response(request->connection, request->status ?: MHD_HTTP_OK, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result send_json(const struct request *request, const json_t *json)
{
    char *text = must_have(json_dumps(json, JSON_COMPACT));
    return send_response(
        request, "application/json",
        MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE));
}

static enum MHD_Result send_buffer(const struct request *request, const char *type,
                                   const struct buf *body)
{
    return send_response(
        request, type, MHD_create_response_from_buffer(body->n, body->at, MHD_RESPMEM_PERSISTENT));
}

static enum MHD_Result send_error(struct request *request, const struct err *cause)
{
    static const unsigned statuses[ERR_CODES] = {
        [ERR_INVALID] = 400,   [ERR_VERSION] = 400,     [ERR_TOKEN] = 401, [ERR_FORBIDDEN] = 403,
        [ERR_NOT_FOUND] = 404, [ERR_MISSING] = 409,     [ERR_LIMIT] = 413, [ERR_BUSY] = 429,
        [ERR_NO_WORKER] = 503, [ERR_UNREACHABLE] = 503,
    };
    struct err outward = *cause, *err = &outward;
    if (err->code == ERR_SYSTEM || err->code == ERR_UNREACHABLE)
        LOG("error", "message", err->text);
    /* This machine's fault is not the peer's, and another server may do better. */
    if (err->code == ERR_SYSTEM)
        err->code = ERR_UNREACHABLE;
    if (err->code == ERR_UNREACHABLE)
        strs_add_all(&request->arena, &request->headers, STRS(MHD_HTTP_HEADER_CONNECTION, "close"));
    if (err->code == ERR_UNREACHABLE || err->code == ERR_BUSY)
        strs_add_all(&request->arena, &request->headers, STRS(MHD_HTTP_HEADER_RETRY_AFTER, "1"));
    JSON(json, json_pack("{s:{s:s,s:o}}", "error", "code", err_code_name(err->code), "message",
                         json_text(err->text)));
    request->status = statuses[err->code] ?: 500;
    return send_json(request, json);
}

static ssize_t read_stream(void *context, uint64_t position, char *out, size_t room)
{
    struct exchange *exchange = context;
    const struct stream *stream = &exchange->request.stream;
    (void)position;
    if (exchange->frames_sent == exchange->frames.n) {
        if (exchange->stream_ended)
            return MHD_CONTENT_READER_END_OF_STREAM;
        exchange->frames.n = exchange->frames_sent = 0;
        exchange->stream_ended = !stream->next(stream->state, &exchange->frames);
        if (!exchange->frames.n)
            put_frame(&exchange->frames, span_of(""));
    }
    size_t left = exchange->frames.n - exchange->frames_sent, size = left < room ? left : room;
    memcpy(out, exchange->frames.at + exchange->frames_sent, size);
    exchange->frames_sent += size;
    return (ssize_t)size;
}

static enum MHD_Result send_reply(struct exchange *exchange)
{
    static const char binary[] = "application/octet-stream";
    struct request *request = &exchange->request;
    if (request->json)
        return send_json(request, request->json);
    if (request->type)
        return send_buffer(request, request->type, &request->message);
    if (request->stream.next)
        return send_response(request, binary,
                             MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES,
                                                               read_stream, exchange, NULL));
    stream_send(&exchange->frames, buf_span(&request->message), false);
    buf_release(&request->message);
    return send_buffer(request, binary, &exchange->frames);
}

static bool authorise(const struct http *http, struct exchange *exchange, struct err *err)
{
    static const char scheme[] = "Bearer ";
    struct request *request = &exchange->request;
    const char *credentials = request_header(request, MHD_HTTP_HEADER_AUTHORIZATION);
    struct token *token = &request->token;
    enum access access = exchange->route->access;
    if (!credentials || !text_starts(credentials, scheme))
        return err_set(err, ERR_TOKEN, "this request needs a token");
    if (!tokens_check(http->tokens, credentials + sizeof scheme - 1, &request->arena, token, err))
        return false;
    if (access != ANY_TOKEN && (access == WORKERS) != (token->role == ROLE_WORKER))
        return err_set(err, ERR_FORBIDDEN,
                       "the token '%s' has the role %s, but this needs the role %s", token->name,
                       role_name(token->role), access == WORKERS ? "worker" : "client");
    struct visitor *visitor =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
            ->socket_context;
    return gate_recognise(http->gate, visitor, token, err) &&
           gate_count_request(http->gate, token, clock_ms(), err);
}

static uint64_t stated_length(const struct request *request)
{
    return strtoull(request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH) ?: "0", NULL, 10);
}

static bool check_size(const struct route *route, uint64_t size, struct err *err)
{
    size_t most = route->most_plain_bytes ?: MOST_BODY_BYTES;
    return size <= most || err_set(err, ERR_LIMIT, "the request is past the limit of %zu %s",
                                   most >> (most >> 20 ? 20 : 10), most >> 20 ? "MiB" : "KiB");
}

static const struct route *find_route(const struct http *http, const char *method, const char *path)
{
    for (const struct route *const *table = http->routes; *table; table++)
        for (const struct route *route = *table; route->path; route++)
            if (text_is(route->method, method) && text_matches(path, STRS(route->path)))
                return route;
    return NULL;
}

static bool admit(const struct http *http, const char *method, const char *path,
                  struct exchange *exchange, struct err *err)
{
    struct request *request = &exchange->request;
    const char *version = request_header(request, PROTOCOL_HEADER);
    const struct route *route = exchange->route = find_route(http, method, path);
    if (route)
        request->tail = arena_strdup(&request->arena, path + strcspn(route->path, "*"));
    if (route && route->access == ANYONE)
        return true;
    if (version && !text_is(version, PROTOCOL_VERSION))
        return err_set(err, ERR_VERSION,
                       "the server speaks protocol " PROTOCOL_VERSION
                       " and its peer %.20s; upgrade the one with the lower number",
                       version);
    if (!route)
        return err_set(err, ERR_NOT_FOUND, "there is no %.10s %.100s here", method, path);
    return authorise(http, exchange, err) && check_size(route, stated_length(request), err);
}

static bool read_body(struct exchange *exchange, struct err *err)
{
    BUF(compressed);
    if (!text_is(exchange->route->method, "POST") || exchange->route->most_plain_bytes)
        return true;
    compressed = exchange->body;
    exchange->body = (struct buf){ 0 };
    return message_expand(buf_span(&compressed), &exchange->body, err);
}

static enum MHD_Result respond(struct http *http, struct exchange *exchange)
{
    struct request *request = &exchange->request;
    struct err *err = &exchange->refusal;
    if (err->code || !read_body(exchange, err))
        return send_error(request, err);
    request->in = (struct wire){ buf_span(&exchange->body), false };
    exchange->is_counted =
        exchange->route->access == CLIENTS && text_is(exchange->route->method, "POST");
    http->client_posts += exchange->is_counted;
    return exchange->route->handle(request, err) ? send_reply(exchange) : send_error(request, err);
}

static enum MHD_Result take_upload(struct exchange *exchange, struct span bytes)
{
    exchange->received += bytes.n;
    if (!exchange->refusal.code && exchange->route->access != ANYONE &&
        check_size(exchange->route, exchange->received, &exchange->refusal)) {
        buf_add_span(&exchange->body, bytes);
        return MHD_YES;
    }
    return exchange->received - exchange->body.n <= MOST_DRAINED_BYTES ? MHD_YES : MHD_NO;
}

static int socket_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_size, void **state)
{
    struct http *http = context;
    struct exchange *exchange = *state;
    struct span bytes = { upload, *upload_size };
    (void)version;
    *upload_size = 0;
    if (exchange)
        return bytes.n ? take_upload(exchange, bytes) : respond(http, exchange);
    *state = exchange = must_have(calloc(1, sizeof *exchange));
    struct request *request = &exchange->request;
    request->context = http->context;
    request->connection = connection;
    request->socket = socket_of(connection);
    if (admit(http, method, path, exchange, &exchange->refusal) ||
        stated_length(request) <= MOST_DRAINED_BYTES)
        return MHD_YES;
    return send_error(request, &exchange->refusal);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode why)
{
    struct exchange *exchange = *state;
    struct http *http = context;
    (void)connection, (void)why;
    if (!exchange)
        return;
    struct request *request = &exchange->request;
    if (request->stream.release)
        request->stream.release(request->stream.state);
    http->client_posts -= exchange->is_counted;
    json_decref(request->json);
    buf_release(&request->message);
    buf_release(&exchange->body);
    buf_release(&exchange->frames);
    arena_release(&request->arena);
    free(exchange);
    *state = NULL;
}

int http_listen(const char *host, const char *port, unsigned *bound_port, struct err *err)
{
    struct addrinfo hints = { .ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
    struct addrinfo *address;
    struct sockaddr_in6 bound = { 0 }; /* the port lies at the same place for IPv4 */
    int failure = getaddrinfo(*host ? host : NULL, port, &hints, &address);
    if (failure) {
        err_set(err, ERR_INVALID, "cannot listen on %s:%s: %s", host, port, gai_strerror(failure));
        return -1;
    }
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
        bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){ sizeof bound }) < 0) {
        err_errno(err, "cannot listen on %s:%s", host, port);
        fd_close(&fd);
    }
    freeaddrinfo(address);
    *bound_port = ntohs(bound.sin6_port);
    return fd;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **visitor,
                          enum MHD_ConnectionNotificationCode what)
{
    const struct http *http = context;
    if (what == MHD_CONNECTION_NOTIFY_STARTED)
        *visitor = gate_enter(http->gate, socket_of(connection), clock_ms());
    else
        gate_leave(http->gate, *visitor);
}

bool http_start(struct http *http, int listener, struct err *err)
{
    http->gate = gate_new();
    http->daemon = MHD_start_daemon(
        MHD_USE_TLS | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0,
        NULL, NULL, on_request, http, MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_HTTPS_CERT_CALLBACK2, certificate_retrieve, MHD_OPTION_HTTPS_PRIORITIES,
        "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2", MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)MOST_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_S,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES, MHD_OPTION_NOTIFY_CONNECTION,
        on_connection, http, MHD_OPTION_NOTIFY_COMPLETED, on_completed, http, MHD_OPTION_END);
    if (http->daemon)
        return true;
    gate_free(http->gate);
    return err_set(err, ERR_SYSTEM, "libmicrohttpd cannot start an HTTPS server");
}

void http_tick(struct http *http)
{
    gate_tick(http->gate, clock_ms());
}

void http_stop(struct http *http)
{
    MHD_stop_daemon(http->daemon);
    gate_free(http->gate);
}
