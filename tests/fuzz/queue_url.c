/* Any bytes, as the URL of a Redis. */
#include "shared/redis_url.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA(arena);
    struct redis_url url;
    struct err err;
    if (redis_url_parse(arena_copy(&arena, data, size), &arena, &url, &err) &&
        !(url.addresses.n && *url.addresses.at[0].host && *url.database))
        __builtin_trap();
    return 0;
}
