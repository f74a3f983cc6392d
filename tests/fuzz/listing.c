/* Any bytes, as a toolkit's listing. */
#include "net/listing.h"

static void check_inside(struct arena *arena, const char *path)
{
    if (*path == '/' || strstr(arena_printf(arena, "/%s/", path), "/../"))
        __builtin_trap();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA(arena);
    struct wire in = { { (const char *)data, size }, false };
    struct listing listing;
    struct err err;
    if (!listing_decode(&in, &arena, &listing, &err))
        return 0;
    EACH (file, &listing.files) {
        check_inside(&arena, file->path);
        check_inside(&arena, file->target ?: "");
    }
    return 0;
}
