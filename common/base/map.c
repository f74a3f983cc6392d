#include "base/map.h"
#include <xxhash.h>

struct map_cell {
    struct span key;
    const void *value;
};

static struct map_cell *find_cell(const struct map *map, struct span key)
{
    for (size_t i = XXH3_64bits(key.at, key.n);; i++) {
        struct map_cell *cell = &map->cells[i & (map->room - 1)];
        if (!cell->value || span_equal(cell->key, key))
            return cell;
    }
}

void *map_get(const struct map *map, struct span key)
{
    return map->room ? (void *)find_cell(map, key)->value : NULL;
}

void map_put(struct arena *arena, struct map *map, struct span key, const void *value)
{
    if (map->n >= map->room / 2) {
        struct map old = *map;
        map->room = old.room ? old.room * 4 : 32;
        map->cells = NEW(arena, struct map_cell, map->room);
        for (size_t i = 0; i < old.room; i++)
            if (old.cells[i].value)
                *find_cell(map, old.cells[i].key) = old.cells[i];
    }
    struct map_cell *cell = find_cell(map, key);
    map->n += !cell->value;
    *cell = (struct map_cell){ key, value };
}

bool map_mark(struct arena *arena, struct map *map, struct span key)
{
    if (map_get(map, key))
        return false;
    key = span_copy(arena, key);
    map_put(arena, map, key, key.at);
    return true;
}
