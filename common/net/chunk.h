/* chunk.h: cuts blobs so that what two of them share has the same name in both.
 * A chunk's id is only a hint: whatever is put together from chunks is checked by SHA-256. */
#pragma once
#include "base/digest.h"

struct chunk_id {
    uint64_t low, high;
};

struct chunk {
    struct chunk_id id;
    uint32_t offset, size;
};
struct chunks LIST_OF(struct chunk);

/* Groups are runs of chunks. They keep the list of a large, slightly changed blob short. */
struct chunking {
    struct chunks chunks, groups;
};
void chunking_cut(struct span bytes, struct arena *arena, struct chunking *chunking);

/* Remembers where chunks and groups were seen, and forgets at random when it is full.
 * Safe to share between threads. Owners do not see each other's entries. */
struct chunk_index *chunk_index_new(struct arena *arena);
void chunk_index_add(struct chunk_index *index, const char *owner, const struct digest *blob,
                     const struct chunks *chunks);
/* Looks up `chunk->id` and fills in the rest. */
bool chunk_index_find(struct chunk_index *index, const char *owner, struct chunk *chunk,
                      struct digest *blob);
