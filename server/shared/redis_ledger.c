#include "shared/redis_ledger.h"
#include "base/clock.h"
#include "base/map.h"
#include "base/thread.h"
#include "net/join.h"
#include "net/log.h"
#include "scheduler/ledger.h"
#include <stdlib.h>

#define RECORDS "rnvcc:" PROTOCOL_VERSION ":ledger"
enum {
    RECONNECT_MS = 200,
    /* Redis drops a subscriber that is 8 MB behind for long, or 32 MB at all. */
    BATCH_BYTES = 256 << 10,
    /* A server that is alive renews its record within this time. */
    SIGN_OF_LIFE_MS = 3000,
};

/* Each record has three fields: its version, its last change, and its last change with a body. */
#define ACCEPT_SCRIPT                                                                              \
    "local none = string.rep('\\0', 8)\n"                                                          \
    "for i = 2, #ARGV do\n"                                                                        \
    "  local change = ARGV[i]\n"                                                                   \
    "  local name, before, after = change:sub(1, 33), change:sub(34, 41), change:sub(42, 49)\n"    \
    "  local is_news = change:byte(1) == 0\n"                                                      \
    "  if is_news or (redis.call('HGET', KEYS[1], 'v' .. name) or none) == before then\n"          \
    "    if is_news then\n"                                                                        \
    "    elseif after == none then\n"                                                              \
    "      redis.call('HDEL', KEYS[1], 'v' .. name, 'l' .. name, 'b' .. name)\n"                   \
    "    elseif change:byte(50) == 1 then\n"                                                       \
    "      redis.call('HSET', KEYS[1], 'v' .. name, after, 'l' .. name, '', 'b' .. name, "         \
    "change)\n"                                                                                    \
    "    else\n"                                                                                   \
    "      redis.call('HSET', KEYS[1], 'v' .. name, after, 'l' .. name, change)\n"                 \
    "    end\n"                                                                                    \
    "    redis.call('PUBLISH', ARGV[1], change)\n"                                                 \
    "  end\n"                                                                                      \
    "end\n"                                                                                        \
    "return 1"
/* The mark shows where in the channel the records were read. The write is so that a Redis that
 * takes no writes counts as out of reach. */
#define LOAD_SCRIPT                                                                                \
    "redis.call('HSET', KEYS[1], 'x', '')\n"                                                       \
    "redis.call('PUBLISH', ARGV[1], ARGV[2])\n"                                                    \
    "return redis.call('HGETALL', KEYS[1])"

struct redis_ledger {
    struct arena arena;
    struct redis *redis;
    struct scheduler *scheduler;
    struct span channel;
    struct redis_link *reader, *writer;
    pthread_t thread;
    _Atomic bool should_stop;
};

static void load_records(struct redis_ledger *ledger, const redisReply *fields)
{
    ARENA(arena);
    struct map last_changes = { 0 };
    struct kept_records records = { 0 };
    for (size_t i = 0; i + 1 < fields->elements; i += 2) {
        struct span field = reply_span(fields->element[i]);
        if (span_starts(field, "l") && fields->element[i + 1]->len)
            map_put(&arena, &last_changes, (struct span){ field.at + 1, field.n - 1 },
                    fields->element[i + 1]);
    }
    for (size_t i = 0; i + 1 < fields->elements; i += 2) {
        struct span field = reply_span(fields->element[i]);
        if (!span_starts(field, "b"))
            continue;
        const redisReply *first = fields->element[i + 1];
        const redisReply *last = map_get(&last_changes, (struct span){ field.at + 1, field.n - 1 });
        *LIST_ADD(&arena, &records) =
            (struct kept_record){ reply_span(last ?: first), reply_span(first) };
    }
    ledger_load(ledger->scheduler, &records);
}

/* Empty unless the reply is a published message. */
static struct span message_in(const redisReply *reply)
{
    return reply->elements == 3 ? reply_span(reply->element[2]) : span_of("");
}

static bool connect_and_load(struct redis_ledger *ledger, struct err *err)
{
    ARENA(arena);
    struct span mark = span_of(arena_printf(&arena, "mark %s", join_new_secret().text));
    if (!(ledger->reader = redis_connect(ledger->redis, err)) ||
        !(ledger->writer = redis_connect(ledger->redis, err)))
        return false;
    REPLY(subscribed,
          redis_link_call(ledger->reader, WORDS(WORD("SUBSCRIBE"), ledger->channel), err));
    REPLY(fields, subscribed ? redis_link_call(ledger->writer,
                                               WORDS(WORD("EVAL"), WORD(LOAD_SCRIPT), WORD("1"),
                                                     WORD(RECORDS), ledger->channel, mark),
                                               err)
                             : NULL);
    for (int64_t deadline = clock_ms() + SILENCE_MS; fields && clock_ms() < deadline;) {
        REPLY(reply, redis_link_receive(ledger->reader, err));
        if (!reply)
            return false;
        if (span_equal(message_in(reply), mark)) {
            load_records(ledger, fields);
            return true;
        }
    }
    return fields && err_set(err, ERR_UNREACHABLE, "Redis does not pass on what is published");
}

static bool send_changes(struct redis_ledger *ledger, struct span frames, struct err *err)
{
    while (frames.n) {
        ARENA(arena);
        struct redis_words words = { 0 }, *start = WORDS(WORD("EVAL"), WORD(ACCEPT_SCRIPT),
                                                         WORD("1"), WORD(RECORDS), ledger->channel);
        EACH (word, start)
            *LIST_ADD(&arena, &words) = *word;
        size_t before = frames.n;
        for (struct span change; before - frames.n < BATCH_BYTES && take_frame(&frames, &change);)
            *LIST_ADD(&arena, &words) = change;
        REPLY(reply, redis_link_call(ledger->writer, &words, err));
        if (!reply)
            return false;
    }
    return true;
}

static void *write_changes(void *context)
{
    struct redis_ledger *ledger = context;
    for (bool ok = true; ok;) {
        BUF(frames);
        struct err err;
        if ((ok = ledger_take_proposals(ledger->scheduler, &frames)) &&
            !(ok = send_changes(ledger, buf_span(&frames), &err)))
            ledger_lose(ledger->scheduler, &err);
    }
    redis_link_break(ledger->reader);
    return NULL;
}

static void read_changes(struct redis_ledger *ledger, struct err *err)
{
    for (;;) {
        REPLY(reply, redis_link_receive(ledger->reader, err));
        if (!reply)
            return;
        struct span change = message_in(reply);
        if (!span_starts(change, "mark ") && !ledger_apply(ledger->scheduler, change)) {
            err_set(err, ERR_UNREACHABLE, "a change in Redis does not follow from the last one");
            return;
        }
    }
}

static void disconnect(struct redis_ledger *ledger)
{
    redis_link_release(&ledger->reader);
    redis_link_release(&ledger->writer);
}

static void follow(struct redis_ledger *ledger)
{
    struct err err;
    pthread_t writer = thread_start(write_changes, ledger);
    read_changes(ledger, &err);
    ledger_lose(ledger->scheduler, &err);
    redis_link_break(ledger->writer);
    pthread_join(writer, NULL);
    if (!ledger->should_stop)
        LOG("queue-lost", "why", err.text);
}

static void *keep_following(void *context)
{
    struct redis_ledger *ledger = context;
    struct err err;
    for (follow(ledger); disconnect(ledger), !ledger->should_stop;) {
        if (!connect_and_load(ledger, &err)) {
            ledger_lose(ledger->scheduler, &err);
        } else if (!ledger->should_stop) {
            log_fields("queue-found", (const char *[]){ NULL });
            follow(ledger);
        }
        clock_sleep_ms(RECONNECT_MS);
    }
    return NULL;
}

static void ledger_free(struct redis_ledger *ledger)
{
    disconnect(ledger);
    arena_release(&ledger->arena);
    free(ledger);
}

static bool join_farm(struct redis_ledger *ledger, struct err *err)
{
    if (!connect_and_load(ledger, err) || !ledger_has_room(ledger->scheduler, err))
        return false;
    uint64_t before = ledger_sum_of_other_stores(ledger->scheduler);
    if (!before)
        return true;
    /* The record may be that of a server that crashed. */
    err_set(err, ERR_INVALID,
            "another server on this queue keeps its blobs elsewhere; give each the same --store");
    ledger_lose(ledger->scheduler, err);
    disconnect(ledger);
    clock_sleep_ms(SIGN_OF_LIFE_MS);
    struct err mismatch = *err;
    if (!connect_and_load(ledger, err))
        return false;
    uint64_t after = ledger_sum_of_other_stores(ledger->scheduler);
    *err = mismatch;
    return !after || after == before;
}

struct redis_ledger *redis_ledger_start(struct redis *redis, struct scheduler *scheduler,
                                        const char *store, struct err *err)
{
    struct redis_ledger *ledger = must_have(calloc(1, sizeof *ledger));
    ledger->redis = redis;
    ledger->scheduler = scheduler;
    /* Channels, unlike keys, are common to all databases. */
    ledger->channel = span_of(arena_printf(&ledger->arena, RECORDS ":%s", redis_database(redis)));
    struct digest name = digest_of(span_of(store));
    ledger_share(scheduler, &name);
    if (!join_farm(ledger, err)) {
        ledger_free(ledger);
        return NULL;
    }
    ledger->thread = thread_start(keep_following, ledger);
    return ledger;
}

void redis_ledger_stop(struct redis_ledger *ledger)
{
    struct err stopping;
    ledger->should_stop = true;
    ledger_leave(ledger->scheduler);
    err_set(&stopping, ERR_UNREACHABLE, "the server is stopping");
    ledger_lose(ledger->scheduler, &stopping);
    pthread_join(ledger->thread, NULL);
    ledger_free(ledger);
}
