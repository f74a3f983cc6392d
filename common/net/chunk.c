#include "net/chunk.h"
#include "base/thread.h"
#include <xxhash.h>

enum {
    SMALLEST_CHUNK = 2 << 10,
    LARGEST_CHUNK = 32 << 10,
    CUT_WINDOW = 48,     /* the bytes before a line end that decide on a cut there */
    LINES_PER_CUT = 128, /* which makes chunks of about 6 KB */
    CHUNKS_PER_GROUP = 32,
    LARGEST_GROUP = 128,
    INDEX_SETS = 1 << 16,
    INDEX_WAYS = 8,
};

static struct chunk_id id_of(const void *bytes, size_t size, uint64_t seed)
{
    XXH128_hash_t hash = XXH3_128bits_withSeed(bytes, size, seed);
    return (struct chunk_id){ hash.low64, hash.high64 };
}

static size_t next_cut(struct span rest)
{
    size_t most = rest.n < LARGEST_CHUNK ? rest.n : LARGEST_CHUNK;
    for (size_t at = SMALLEST_CHUNK; at < most;) {
        const char *newline = memchr(rest.at + at, '\n', most - at);
        if (!newline)
            break;
        at = (size_t)(newline + 1 - rest.at);
        if (XXH3_64bits(newline - CUT_WINDOW, CUT_WINDOW) % LINES_PER_CUT == 0)
            return at;
    }
    return most;
}

void chunking_cut(struct span bytes, struct arena *arena, struct chunking *chunking)
{
    struct chunk_id members[LARGEST_GROUP];
    size_t n = 0, group_start = 0;
    for (size_t at = 0; at < bytes.n;) {
        size_t size = next_cut((struct span){ bytes.at + at, bytes.n - at });
        struct chunk chunk = { id_of(bytes.at + at, size, 0), (uint32_t)at, (uint32_t)size };
        *LIST_ADD(arena, &chunking->chunks) = chunk;
        members[n++] = chunk.id;
        at += size;
        if (chunk.id.high % CHUNKS_PER_GROUP && n < LARGEST_GROUP && at < bytes.n)
            continue;
        *LIST_ADD(arena, &chunking->groups) =
            (struct chunk){ id_of(members, n * sizeof *members, 1), (uint32_t)group_start,
                            (uint32_t)(at - group_start) };
        n = 0;
        group_start = at;
    }
}

struct place {
    struct chunk chunk;
    struct digest blob;
};

struct chunk_index {
    pthread_mutex_t lock;
    unsigned evictions;
    struct place sets[INDEX_SETS][INDEX_WAYS];
};

struct chunk_index *chunk_index_new(struct arena *arena)
{
    struct chunk_index *index = NEW(arena, struct chunk_index, 1);
    pthread_mutex_init(&index->lock, NULL);
    return index;
}

static struct chunk_id owned_id(const char *owner, struct chunk_id id)
{
    return id_of(&id, sizeof id, XXH3_64bits(owner, strlen(owner)));
}

/* The place that holds `id`, or else a free one; NULL if there is neither. */
static struct place *find_place(struct chunk_index *index, struct chunk_id id)
{
    struct place *set = index->sets[id.low % INDEX_SETS];
    for (struct place *place = set; place < set + INDEX_WAYS; place++)
        if (!place->chunk.size || memcmp(&place->chunk.id, &id, sizeof id) == 0)
            return place;
    return NULL;
}

void chunk_index_add(struct chunk_index *index, const char *owner, const struct digest *blob,
                     const struct chunks *chunks)
{
    LOCKED(&index->lock);
    EACH (chunk, chunks) {
        struct chunk_id id = owned_id(owner, chunk->id);
        struct place *place = find_place(index, id);
        if (!place)
            place = &index->sets[id.low % INDEX_SETS][index->evictions++ % INDEX_WAYS];
        *place = (struct place){ { id, chunk->offset, chunk->size }, *blob };
    }
}

bool chunk_index_find(struct chunk_index *index, const char *owner, struct chunk *chunk,
                      struct digest *blob)
{
    LOCKED(&index->lock);
    const struct place *place = find_place(index, owned_id(owner, chunk->id));
    if (!place || !place->chunk.size)
        return false;
    chunk->offset = place->chunk.offset;
    chunk->size = place->chunk.size;
    *blob = place->blob;
    return true;
}
