#include "net/farm.h"
#include "base/env.h"
#include "base/thread.h"
#include "net/pin.h"
#include <curl/curl.h>
#include <stdlib.h>

enum { CONNECT_MS = 3000, MOST_PLAIN_REPLY = 64 << 20, MOST_CA_BYTES = 64 << 10 };

/* A multi handle owns its connection, and lets a wait watch one more socket. */
struct connection {
    CURLM *multi;
    CURL *easy;
    struct connection *next;
};

struct farm {
    struct join join;
    pthread_mutex_t lock;
    struct connection *idle;
    struct buf ca; /* written once, under the lock */
};

struct transfer {
    const struct exchange *exchange;
    bool is_binary, is_trusted;
    CURL *easy;
    struct buf body;
    size_t messages;
    struct err *err;
};

struct farm *farm_new(const struct join *join)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    struct farm *farm = must_have(calloc(1, sizeof *farm));
    farm->join = *join;
    pthread_mutex_init(&farm->lock, NULL);
    return farm;
}

void farm_free(struct farm *farm)
{
    while (farm->idle) {
        struct connection *connection = farm->idle;
        farm->idle = connection->next;
        curl_easy_cleanup(connection->easy);
        curl_multi_cleanup(connection->multi);
        free(connection);
    }
    buf_release(&farm->ca);
    free(farm);
}

void farm_release(struct farm **farm)
{
    if (*farm)
        farm_free(*farm);
}

static struct connection *take_connection(struct farm *farm)
{
    LOCKED(&farm->lock);
    struct connection *connection = farm->idle;
    if (connection) {
        farm->idle = connection->next;
        return connection;
    }
    connection = must_have(calloc(1, sizeof *connection));
    connection->multi = must_have(curl_multi_init());
    connection->easy = must_have(curl_easy_init());
    return connection;
}

static void return_connection(struct farm *farm, struct connection *connection)
{
    curl_easy_reset(connection->easy);
    LOCKED(&farm->lock);
    connection->next = farm->idle;
    farm->idle = connection;
}

static long http_status(const struct transfer *transfer)
{
    long status = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static bool deliver(struct transfer *transfer, struct span frame)
{
    BUF(own);
    const struct exchange *exchange = transfer->exchange;
    struct buf *message = exchange->reply ? exchange->reply : &own;
    message->n = 0;
    transfer->messages++;
    return message_expand(frame, message, transfer->err) &&
           (!exchange->on_message ||
            exchange->on_message(exchange->context, buf_span(message), transfer->err));
}

static size_t receive(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    struct buf *body = &transfer->body;
    buf_add(body, bytes, size * count);
    if (transfer->exchange->traffic)
        transfer->exchange->traffic->received += size * count;
    if (!transfer->is_binary || http_status(transfer) != 200)
        return body->n > (transfer->is_trusted ? MOST_PLAIN_REPLY : MOST_CA_BYTES) ? 0
                                                                                   : size * count;
    struct span rest = buf_span(body);
    /* An empty frame is a heartbeat. */
    for (struct span frame; take_frame(&rest, &frame);)
        if (frame.n && !deliver(transfer, frame))
            return 0;
    if (rest.n != body->n)
        memmove(body->at, rest.at, rest.n);
    body->n = rest.n;
    return size * count;
}

static CURLcode perform(struct connection *connection, int cancel_socket)
{
    struct curl_waitfd cancel = { cancel_socket, CURL_WAIT_POLLIN, 0 };
    CURLcode code = CURLE_ABORTED_BY_CALLBACK;
    int running = 1, left;
    curl_multi_add_handle(connection->multi, connection->easy);
    while (!cancel.revents && curl_multi_perform(connection->multi, &running) == CURLM_OK &&
           running)
        curl_multi_poll(connection->multi, &cancel, cancel_socket > 0, 1000, NULL);
    const CURLMsg *done = curl_multi_info_read(connection->multi, &left);
    if (done)
        code = done->data.result;
    curl_multi_remove_handle(connection->multi, connection->easy);
    return code;
}

static void set_trust(struct farm *farm, const struct transfer *transfer)
{
    struct curl_blob ca = { farm->ca.at, farm->ca.n, CURL_BLOB_NOCOPY };
    CURL *easy = transfer->easy;
    if (!digest_is_set(&farm->join.pin)) {
        if (env_value("SSL_CERT_FILE"))
            curl_easy_setopt(easy, CURLOPT_CAINFO, env_value("SSL_CERT_FILE"));
        return;
    }
    curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    /* The CA signs this farm's servers and nothing else, so any name that reaches them will do. */
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
    if (transfer->is_trusted) {
        curl_easy_setopt(easy, CURLOPT_CAINFO_BLOB, &ca);
        return;
    }
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
    curl_easy_setopt(easy, CURLOPT_SSL_SESSIONID_CACHE, 0L);
}

static bool read_refusal(const struct farm *farm, const struct transfer *transfer)
{
    const char *code, *message;
    struct span body = buf_span(&transfer->body);
    json_t *reply = json_loadb(body.at, body.n, 0, NULL);
    if (transfer->is_trusted && reply &&
        json_unpack(reply, "{s:{s:s,s:s}}", "error", "code", &code, "message", &message) == 0)
        err_set(transfer->err, err_code_named(code), "%s", message);
    else
        err_set(transfer->err, ERR_UNREACHABLE, "%s answered with HTTP status %ld", farm->join.url,
                http_status(transfer));
    json_decref(reply);
    return false;
}

static bool judge(const struct farm *farm, const struct transfer *transfer, CURLcode code)
{
    struct err *err = transfer->err;
    if (err->code)
        return false;
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return err_set(err, ERR_CANCELLED, "cancelled");
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return err_set(err, ERR_UNTRUSTED, "the certificate of %s is not %s, or a clock is far off",
                       farm->join.url,
                       digest_is_set(&farm->join.pin)
                           ? "signed by the CA in the join string"
                           : "for that name from a CA of this system or of SSL_CERT_FILE");
    if (http_status(transfer) > 200)
        return read_refusal(farm, transfer);
    if (code != CURLE_OK || (transfer->is_binary && !transfer->messages))
        return err_set(err, ERR_UNREACHABLE, "cannot reach %s: %s", farm->join.url,
                       curl_easy_strerror(code ? code : CURLE_GOT_NOTHING));
    return true;
}

static bool request(struct farm *farm, struct transfer *transfer)
{
    ARENA(arena);
    BUF(compressed);
    const struct exchange *exchange = transfer->exchange;
    struct connection *connection = take_connection(farm);
    CURL *easy = transfer->easy = connection->easy;
    /* "Expect" would cost a round trip. */
    struct curl_slist *headers = curl_slist_append(NULL, "Expect:");
    headers = curl_slist_append(headers, PROTOCOL_HEADER ": " PROTOCOL_VERSION);
    if (transfer->is_trusted)
        headers = curl_slist_append(
            headers, arena_printf(&arena, "Authorization: Bearer %s", farm->join.secret));
    if (transfer->is_binary) {
        message_compress(exchange->request, exchange->compress_hard, &compressed);
        headers = curl_slist_append(headers, "Content-Type: application/zstd");
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, compressed.at);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)compressed.n);
    }
    if (exchange->traffic)
        exchange->traffic->sent += compressed.n;
    curl_easy_setopt(easy, CURLOPT_URL,
                     arena_printf(&arena, "%s%s", farm->join.url, exchange->path));
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, 128L << 10);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MS);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, (long)SILENCE_MS / 1000);
    /* A proxy cannot reach this machine's own farm, and few users think to tell it so. */
    if (text_matches(farm->join.url + strlen("https://"),
                     STRS("127.0.0.1:*", "localhost:*", "[::1]:*")))
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
    set_trust(farm, transfer);
    transfer->err->code = ERR_NONE;
    bool ok = judge(farm, transfer, perform(connection, exchange->cancel_socket));
    return_connection(farm, connection);
    curl_slist_free_all(headers);
    return ok;
}

static void transfer_release(struct transfer *transfer)
{
    buf_release(&transfer->body);
}

static bool has_ca(struct farm *farm)
{
    LOCKED(&farm->lock);
    return farm->ca.n;
}

/* The CA's certificate is public, and is fetched with no secret and no trust. */
static bool fetch_ca(struct farm *farm, int cancel_socket, struct err *err)
{
    BUF(ca);
    struct digest pin;
    struct exchange exchange = { "/ca.pem", .cancel_socket = cancel_socket };
    SCOPED(transfer_release) struct transfer transfer = { &exchange, .err = err };
    if (!digest_is_set(&farm->join.pin) || has_ca(farm))
        return true;
    if (!request(farm, &transfer))
        return false;
    if (!pin_of_certificate(buf_span(&transfer.body), &pin, &ca) ||
        !digest_equal(&pin, &farm->join.pin))
        return err_set(err, ERR_UNTRUSTED,
                       "the CA of %s is not the one in the join string, so the token was not sent; "
                       "if the farm was set up anew, get a new join string",
                       farm->join.url);
    LOCKED(&farm->lock);
    if (!farm->ca.n)
        buf_add_span(&farm->ca, buf_span(&ca));
    return true;
}

bool farm_exchange(struct farm *farm, const struct exchange *exchange, struct err *err)
{
    SCOPED(transfer_release)
    struct transfer transfer = { exchange, .is_binary = true, .is_trusted = true, .err = err };
    return fetch_ca(farm, exchange->cancel_socket, err) && request(farm, &transfer);
}

json_t *farm_get_json(struct farm *farm, const char *path, struct err *err)
{
    struct exchange exchange = { .path = path };
    SCOPED(transfer_release)
    struct transfer transfer = { &exchange, .is_trusted = true, .err = err };
    if (!fetch_ca(farm, 0, err) || !request(farm, &transfer))
        return NULL;
    json_t *reply = json_loadb(buf_span(&transfer.body).at, transfer.body.n, 0, NULL);
    if (!reply)
        err_set(err, ERR_INVALID, "%s did not answer with JSON", farm->join.url);
    return reply;
}
