#include "home/stats.h"

const char *route_name(enum route route)
{
    return (const char *[]){ "cached", "remote", "local", "passthrough", "failed" }[route];
}

_Atomic uint64_t *stats_open(const struct settings *settings)
{
    static _Atomic uint64_t unread[COUNTERS];
    ARENA(arena);
    struct err ignored;
    const char *path = path_join(&arena, settings->state_dir, "v1.counters");
    _Atomic uint64_t *counters = file_map_counters(path, COUNTERS);
    if (!counters && dir_make(settings->state_dir, 0700, &ignored))
        counters = file_map_counters(path, COUNTERS);
    return counters ? counters : unread;
}
