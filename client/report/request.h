/* request.h: a report's operands, sorted into inputs and nvcc flags.
 * Flags that choose or place outputs are dropped, so a build's own command line can be given. */
#pragma once
#include "base/text.h"

struct request {
    struct strs sources, binaries; /* folders count as binaries */
    /* Both have options files and nvcc's environment variables spelled out. */
    struct strs flags, arch_flags;
};

void request_read(struct request *request, struct arena *arena, const struct strs *words);
