/* map.h: a hash table from bytes to pointers, in an arena. It starts zeroed and only grows. */
#pragma once
#include "base/text.h"

struct map {
    struct map_cell *cells;
    size_t n, room;
};

void *map_get(const struct map *map, struct span key);
/* Borrows the key's bytes. `value` is not NULL. */
void map_put(struct arena *arena, struct map *map, struct span key, const void *value);
/* For use as a set: copies the key and returns true if it was not there. */
bool map_mark(struct arena *arena, struct map *map, struct span key);
