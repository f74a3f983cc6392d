/* redis_entries.h: a store's entries (results, lists of records, marks of blobs) in Redis.
 * They all expire, so a Redis with a `volatile` eviction policy evicts them and nothing else. */
#pragma once
#include "base/store.h"
#include "shared/redis.h"

struct entry_keeper redis_entries(struct redis *redis);
