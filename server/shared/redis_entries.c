#include "shared/redis_entries.h"

#define THIRTY_DAYS "2592000"

static struct span name_of(struct arena *arena, const struct entry_name *name)
{
    return span_of(arena_printf(arena, "rnvcc:v1:%s:%s:%s", name->owner, name->kind,
                                digest_hex(name->key).text));
}

static bool get(void *redis, const struct entry_name *name, struct buf *value)
{
    ARENA(arena);
    struct err ignored;
    REPLY(reply, redis_call(redis, WORDS(WORD("GET"), name_of(&arena, name)), &ignored));
    if (reply)
        buf_add_span(value, reply_span(reply));
    return value->n;
}

static bool set(void *redis, const struct entry_name *name, struct span value)
{
    ARENA(arena);
    struct err ignored;
    return redis_do(redis,
                    WORDS(WORD("SET"), name_of(&arena, name), value, WORD("EX"), WORD(THIRTY_DAYS)),
                    &ignored);
}

struct entry_keeper redis_entries(struct redis *redis)
{
    return (struct entry_keeper){ redis, get, set };
}
