#include "scheduler/state.h"
#include <search.h>
#include <stdlib.h>

int by_digest(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct digest));
}

void *index_find(void *const *index, const struct digest *key)
{
    void **found = tfind(key, index, by_digest);
    return found ? *found : NULL;
}

void *index_add(void **index, const struct digest *key, size_t size)
{
    struct digest *item = must_have(calloc(1, size));
    *item = *key;
    must_have(tsearch(item, index, by_digest));
    return item;
}

void index_remove(void **index, void *item)
{
    tdelete(item, index, by_digest);
    free(item);
}
