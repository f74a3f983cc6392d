/* Any bytes, as a join string. */
#include "net/join.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA(arena);
    struct span bytes = { (const char *)data, size };
    struct join join, again;
    struct err err;
    if (join_parse(bytes, &arena, &join, &err) &&
        !(join_parse(span_of(join_format(&arena, &join)), &arena, &again, &err) &&
          text_is(join.secret, again.secret)))
        __builtin_trap();
    return 0;
}
