#include "shared/redis.h"
#include "base/clock.h"
#include "base/thread.h"
#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <sys/socket.h>

enum {
    CONNECT_S = 1,
    ANSWER_S = 3,
    /* After a failure to connect, calls fail at once for this long. */
    PAUSE_MS = 250,
    MOST_IDLE = 64,
};

struct redis_link {
    /* hiredis before 1.0 has no TLS, so it only connects, formats and reads; OpenSSL carries. */
    redisContext *context;
    BIO *stream;
    uint64_t failures_before;
    char name[300];
};

struct redis {
    struct redis_url url;
    SSL_CTX *tls;
    pthread_mutex_t lock;
    struct redis_link *idle[MOST_IDLE];
    size_t idle_count;
    _Atomic size_t first_sentinel; /* the last one that answered */
    uint64_t failures;
    int64_t paused_until_ms;
    struct err why_paused;
};

struct redis *redis_new(const struct redis_url *url)
{
    struct redis *redis = must_have(calloc(1, sizeof *redis));
    redis->url = *url;
    pthread_mutex_init(&redis->lock, NULL);
    if (url->uses_tls) {
        redis->tls = must_have(SSL_CTX_new(TLS_client_method()));
        SSL_CTX_set_min_proto_version(redis->tls, TLS1_2_VERSION);
        SSL_CTX_set_verify(redis->tls, SSL_VERIFY_PEER, NULL);
        SSL_CTX_set_default_verify_paths(redis->tls);
    }
    return redis;
}

void redis_free(struct redis *redis)
{
    while (redis->idle_count)
        redis_link_release(&redis->idle[--redis->idle_count]);
    SSL_CTX_free(redis->tls);
    free(redis);
}

const char *redis_database(const struct redis *redis)
{
    return redis->url.database;
}

uint64_t redis_failures(struct redis *redis)
{
    LOCKED(&redis->lock);
    return redis->failures;
}

void reply_release(redisReply **reply)
{
    freeReplyObject(*reply);
    *reply = NULL;
}

struct span reply_span(const redisReply *reply)
{
    return reply->type == REDIS_REPLY_STRING ? (struct span){ reply->str, reply->len }
                                             : span_of("");
}

void redis_link_release(struct redis_link **link)
{
    if (!*link)
        return;
    BIO_free_all((*link)->stream);
    redisFree((*link)->context);
    free(*link);
    *link = NULL;
}

void redis_link_break(struct redis_link *link)
{
    shutdown(link->context->fd, SHUT_RDWR);
}

static redisReply *failed(const struct redis_link *link, const char *why, struct err *err)
{
    err_set(err, ERR_UNREACHABLE, "Redis at %s: %s", link->name, why);
    return NULL;
}

static const char *stream_failure(const struct redis_link *link)
{
    const char *reason = ERR_reason_error_string(ERR_get_error());
    ERR_clear_error();
    return reason ?: BIO_should_retry(link->stream) ? "no answer in time" : "the connection closed";
}

redisReply *redis_link_receive(struct redis_link *link, struct err *err)
{
    redisReply *reply = NULL;
    char block[16 << 10];
    while (redisReaderGetReply(link->context->reader, (void **)&reply) == REDIS_OK && !reply) {
        errno = 0;
        int n = BIO_read(link->stream, block, sizeof block);
        if (n > 0)
            redisReaderFeed(link->context->reader, block, (size_t)n);
        else if (errno != EINTR)
            return failed(link, stream_failure(link), err);
    }
    if (!reply)
        return failed(link, "it does not speak Redis's protocol", err);
    if (reply->type == REDIS_REPLY_ERROR) {
        failed(link, reply->str, err);
        reply_release(&reply);
    }
    return reply;
}

redisReply *redis_link_call(struct redis_link *link, const struct redis_words *words,
                            struct err *err)
{
    ARENA(arena);
    const char **starts = NEW(&arena, const char *, words->n);
    size_t *sizes = NEW(&arena, size_t, words->n);
    char *command = NULL;
    for (size_t i = 0; i < words->n; i++) {
        starts[i] = words->at[i].at ?: "";
        sizes[i] = words->at[i].n;
    }
    int size = (int)redisFormatCommandArgv(&command, (int)words->n, starts, sizes), sent = 0;
    must_have(command);
    for (int n; sent < size && (n = BIO_write(link->stream, command + sent, size - sent)) > 0;)
        sent += n;
    redisFreeCommand(command);
    return sent == size ? redis_link_receive(link, err) : failed(link, stream_failure(link), err);
}

static bool link_do(struct redis_link *link, const struct redis_words *words, struct err *err)
{
    REPLY(reply, redis_link_call(link, words, err));
    return reply;
}

static bool start_tls(struct redis *redis, struct redis_link *link, const char *host,
                      struct err *err)
{
    SSL *tls;
    link->stream = BIO_push(must_have(BIO_new_ssl(redis->tls, 1)), link->stream);
    BIO_get_ssl(link->stream, &tls);
    SSL_set_tlsext_host_name(tls, host);
    if (SSL_set1_host(tls, host) && BIO_do_handshake(link->stream) == 1)
        return true;
    const char *why = stream_failure(link);
    long verdict = SSL_get_verify_result(tls);
    return failed(link, verdict ? X509_verify_cert_error_string(verdict) : why, err);
}

static struct redis_link *open_link(struct redis *redis, struct redis_address address,
                                    struct err *err)
{
    struct redis_link *link = must_have(calloc(1, sizeof *link));
    snprintf(link->name, sizeof link->name, "%s:%d", address.host, address.port);
    link->context = must_have(
        redisConnectWithTimeout(address.host, address.port, (struct timeval){ CONNECT_S }));
    if (link->context->err || redisSetTimeout(link->context, (struct timeval){ ANSWER_S })) {
        failed(link, link->context->errstr, err);
        redis_link_release(&link);
        return NULL;
    }
    link->stream = must_have(BIO_new_socket(link->context->fd, BIO_NOCLOSE));
    if (redis->tls && !start_tls(redis, link, address.host, err))
        redis_link_release(&link);
    return link;
}

static bool log_in(const struct redis_url *url, struct redis_link *link, struct err *err)
{
    if (!url->password)
        return true;
    return url->user
               ? link_do(link, WORDS(WORD("AUTH"), span_of(url->user), span_of(url->password)), err)
               : link_do(link, WORDS(WORD("AUTH"), span_of(url->password)), err);
}

/* During a failover, a sentinel may still name the old master. */
static bool check_is_master(struct redis_link *link, struct err *err)
{
    REPLY(role, redis_link_call(link, WORDS(WORD("ROLE")), err));
    return role && ((role->elements && span_equal(reply_span(role->element[0]), WORD("master"))) ||
                    failed(link, "it is no longer the master", err));
}

static struct redis_link *open_master(struct redis *redis, struct redis_address address,
                                      struct err *err)
{
    const struct redis_url *url = &redis->url;
    struct redis_link *link = open_link(redis, address, err);
    if (link && !(log_in(url, link, err) && (!url->master || check_is_master(link, err)) &&
                  link_do(link, WORDS(WORD("SELECT"), span_of(url->database)), err)))
        redis_link_release(&link);
    return link;
}

static struct redis_link *ask_sentinel(struct redis *redis, struct redis_address address,
                                       struct err *err)
{
    SCOPED(redis_link_release) struct redis_link *link = open_link(redis, address, err);
    if (!link)
        return NULL;
    /* Sentinels have the master's password or none; if they have another, the question fails. */
    log_in(&redis->url, link, err);
    REPLY(master, redis_link_call(link,
                                  WORDS(WORD("SENTINEL"), WORD("GET-MASTER-ADDR-BY-NAME"),
                                        span_of(redis->url.master)),
                                  err));
    if (master && master->elements != 2)
        failed(link, "this sentinel knows no master of that name", err);
    if (!master || master->elements != 2)
        return NULL;
    return open_master(
        redis,
        (struct redis_address){ reply_span(master->element[0]).at,
                                (int)strtol(reply_span(master->element[1]).at, NULL, 10) },
        err);
}

struct redis_link *redis_connect(struct redis *redis, struct err *err)
{
    const struct redis_url *url = &redis->url;
    if (!url->master)
        return open_master(redis, url->addresses.at[0], err);
    for (size_t i = 0, first = redis->first_sentinel; i < url->addresses.n; i++) {
        size_t which = (first + i) % url->addresses.n;
        struct redis_link *link = ask_sentinel(redis, url->addresses.at[which], err);
        if (link) {
            redis->first_sentinel = which;
            return link;
        }
    }
    return NULL;
}

/* Gives false while calls are paused. Otherwise `link` is an idle one or NULL. */
static bool take_link(struct redis *redis, struct redis_link **link, struct err *err)
{
    LOCKED(&redis->lock);
    *link = redis->idle_count ? redis->idle[--redis->idle_count] : NULL;
    if (*link || clock_ms() >= redis->paused_until_ms)
        return true;
    *err = redis->why_paused;
    return false;
}

static void return_link(struct redis *redis, struct redis_link *link)
{
    LOCKED(&redis->lock);
    if (redis->idle_count < MOST_IDLE && link->failures_before == redis->failures)
        redis->idle[redis->idle_count++] = link;
    else
        redis_link_release(&link);
}

static void note_failure(struct redis *redis, bool should_pause, const struct err *err)
{
    LOCKED(&redis->lock);
    redis->failures++;
    while (redis->idle_count)
        redis_link_release(&redis->idle[--redis->idle_count]);
    redis->paused_until_ms = should_pause ? clock_ms() + PAUSE_MS : 0;
    redis->why_paused = *err;
}

redisReply *redis_call(struct redis *redis, const struct redis_words *words, struct err *err)
{
    for (struct redis_link *link; take_link(redis, &link, err);) {
        bool is_new = !link;
        uint64_t failures = redis_failures(redis);
        if (is_new && (link = redis_connect(redis, err)))
            link->failures_before = failures;
        redisReply *reply = link ? redis_link_call(link, words, err) : NULL;
        if (reply) {
            return_link(redis, link);
            return reply;
        }
        /* An idle connection may only have grown stale, so a new one gets a try. */
        note_failure(redis, !link, err);
        redis_link_release(&link);
        if (is_new)
            break;
    }
    return NULL;
}

bool redis_do(struct redis *redis, const struct redis_words *words, struct err *err)
{
    REPLY(reply, redis_call(redis, words, err));
    return reply;
}
