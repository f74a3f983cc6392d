/* resolver.h: realpath for many paths with common beginnings. It looks at each name once, so it
 * does not see later changes. */
#pragma once
#include "base/map.h"

struct resolver {
    struct arena *arena;
    /* If set, it hears of each link that is followed, and with no target, of each directory that a
     * path backs out of. */
    void (*on_detour)(void *context, const char *path, const char *target);
    void *context;
    struct map known;
};

/* `path` is absolute, and must live as long as the resolver. NULL if there is no such file. */
const char *resolver_follow(struct resolver *resolver, const char *path);
