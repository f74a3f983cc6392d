/* redis_ledger.h: keeps a scheduler's ledger (scheduler/ledger.h) in Redis, and keeps reconnecting.
 * The records are a hash, and accepted changes are published on a channel. */
#pragma once
#include "scheduler.h"
#include "shared/redis.h"

/* Returns once the scheduler has the ledger's records. NULL on failure, as when another server
 * is there whose `store` has another name. */
struct redis_ledger *redis_ledger_start(struct redis *redis, struct scheduler *scheduler,
                                        const char *store, struct err *err);
void redis_ledger_stop(struct redis_ledger *ledger);
