/* redis_tokens.h: makes the tokens and the CA of a farm's servers the same.
 * Redis holds a set of facts that only grows: this token exists, it was revoked, it is distrusted.
 * Each server keeps them all in its tokens.db, and gives back whatever Redis has lost. */
#pragma once
#include "shared/redis.h"
#include "tokens.h"

/* Safe to share between threads. */
struct redis_tokens *redis_tokens_new(struct redis *redis, struct tokens *tokens,
                                      const char *data_dir);
void redis_tokens_free(struct redis_tokens *shared);
/* Takes what Redis has, gives what it lacks, and waits a moment for its replicas. It leaves the
 * farm's CA in the data folder: the one in Redis, or else this server's own. */
bool redis_tokens_exchange(struct redis_tokens *shared, struct err *err);
/* The same, but only if there is a change, which takes one short command to learn. */
tokens_refresher redis_tokens_refresh;

/* Whether Redis holds a CA. */
bool redis_has_authority(struct redis *redis, bool *has_one, struct err *err);
