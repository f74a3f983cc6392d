#include "base/arena.h"
#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_BLOCK = 768, LARGEST_BLOCK = 32 << 10 };

struct arena_block {
    struct arena_block *next;
    size_t used, size;
    alignas(max_align_t) char bytes[];
};

void *must_have(void *memory)
{
    if (!memory) {
        fputs("rnvcc: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void arena_release(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
}

void *arena_alloc(struct arena *arena, size_t size)
{
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    struct arena_block *block = arena->blocks;
    if (!block || block->size - block->used < size) {
        /* Most arenas hold a path or two, and clearing more would cost more than all their work. */
        size_t usual = !block                            ? FIRST_BLOCK
                       : block->size < LARGEST_BLOCK / 2 ? block->size * 2
                                                         : LARGEST_BLOCK;
        bool oversized = size > usual;
        size_t block_size = oversized ? size : usual;
        struct arena_block **link = oversized && block ? &block->next : &arena->blocks;
        block = must_have(calloc(1, sizeof *block + block_size));
        block->size = block_size;
        block->next = *link;
        *link = block;
    }
    block->used += size;
    return block->bytes + block->used - size;
}

char *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
    char *copy = arena_alloc(arena, size + 1);
    return size ? memcpy(copy, bytes, size) : copy;
}

char *arena_strdup(struct arena *arena, const char *text)
{
    return arena_copy(arena, text, strlen(text));
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int size = vasprintf(&text, format, args);
    va_end(args);
    char *copy = arena_copy(arena, must_have(size < 0 ? NULL : text), (size_t)size);
    free(text);
    return copy;
}

void *list_grow(struct arena *arena, void *items, size_t n, size_t *room, size_t item_size)
{
    if (n + 1 < *room)
        return items;
    *room = n < 4 ? 8 : n * 2;
    void *grown = arena_alloc(arena, *room * item_size);
    return n ? memcpy(grown, items, n * item_size) : grown;
}
