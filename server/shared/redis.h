/* redis.h: commands to the master of a Redis or Valkey. Every failure is ERR_UNREACHABLE. */
#pragma once
#include "shared/redis_url.h"
#include <hiredis/hiredis.h>

/* Borrows the URL's strings. Makes no connection yet. Safe to share between threads. */
struct redis *redis_new(const struct redis_url *url);
void redis_free(struct redis *redis);
const char *redis_database(const struct redis *redis);
/* Changes whenever a connection has failed, after which the master may be another. */
uint64_t redis_failures(struct redis *redis);

struct redis_words LIST_OF(struct span);
#define WORDS(...)                                                                                 \
    (&(struct redis_words){ (struct span[]){ __VA_ARGS__ },                                        \
                            COUNT(((struct span[]){ __VA_ARGS__ })) })
#define WORD(literal) ((struct span){ literal, sizeof(literal) - 1 })

#define REPLY(name, value) SCOPED(reply_release) redisReply *name = (value)
void reply_release(redisReply **reply);
struct span reply_span(const redisReply *reply);

/* Runs a command that may safely run twice, on any free connection. NULL on failure. */
redisReply *redis_call(struct redis *redis, const struct redis_words *words, struct err *err);
/* The same, for when the reply does not matter. */
bool redis_do(struct redis *redis, const struct redis_words *words, struct err *err);

/* A connection of one thread's own. NULL on failure. */
struct redis_link *redis_connect(struct redis *redis, struct err *err);
void redis_link_release(struct redis_link **link);
redisReply *redis_link_call(struct redis_link *link, const struct redis_words *words,
                            struct err *err);
/* Waits a few seconds at most. */
redisReply *redis_link_receive(struct redis_link *link, struct err *err);
/* Makes the link fail. Any thread may call it. */
void redis_link_break(struct redis_link *link);
