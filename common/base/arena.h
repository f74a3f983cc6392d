/* arena.h: memory that is released all at once, and the lists that grow in it.
 * Allocation never fails: out of memory ends the process. One thread at a time. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Runs `release` on a variable when its scope ends. Initialise at the declaration. */
#define SCOPED(release) __attribute__((cleanup(release)))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define COUNT(array) (sizeof(array) / sizeof *(array))

struct arena {
    struct arena_block *blocks;
};
#define ARENA(name) SCOPED(arena_release) struct arena name = { 0 }

void arena_release(struct arena *arena);
/* The memory is zeroed. */
void *arena_alloc(struct arena *arena, size_t size);
/* The copy ends in an extra NUL. */
char *arena_copy(struct arena *arena, const void *bytes, size_t size);
char *arena_strdup(struct arena *arena, const char *text);
PRINTF_LIKE(2) char *arena_printf(struct arena *arena, const char *format, ...);
#define NEW(arena, type, count) ((type *)arena_alloc(arena, sizeof(type) * (count)))

/* Returns its argument, or ends the process if an allocation gave NULL. */
void *must_have(void *memory);

/* A list starts zeroed. Adding may move the items; a zeroed item always follows the last. */
#define LIST_OF(type)                                                                              \
    {                                                                                              \
        type *at;                                                                                  \
        size_t n, room;                                                                            \
    }
void *list_grow(struct arena *arena, void *items, size_t n, size_t *room, size_t item_size);
/* Adds a zeroed item and gives its address. */
#define LIST_ADD(arena, list)                                                                      \
    ((list)->at = list_grow(arena, (list)->at, (list)->n, &(list)->room, sizeof *(list)->at),      \
     &(list)->at[(list)->n++])
#define EACH(item, list)                                                                           \
    for (__auto_type item = (list)->at; (item) && (item) < (list)->at + (list)->n; (item)++)
