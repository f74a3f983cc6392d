/* Any bytes, as a blob to cut and as a pack to read. */
#include "net/pack.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA(arena);
    struct span bytes = { (const char *)data, size };
    struct chunking chunking = { 0 };
    struct err err;
    size_t covered = 0;
    chunking_cut(bytes, &arena, &chunking);
    EACH (group, &chunking.groups)
        covered += group->size;
    if (covered != size)
        __builtin_trap();
    static struct arena kept;
    static struct store store = { .owner = "team" };
    static struct chunk_index *index;
    if (!index) {
        index = chunk_index_new(&kept);
        store.root = must_have(store_root_open(&kept, "store", UINT64_MAX, &err));
    }
    pack_unpack(&(struct wire){ bytes, false }, &store, index, &err);
    return 0;
}
