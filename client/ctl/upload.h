/* upload.h: sends blobs to the farm, less the chunks that it has. */
#pragma once
#include "base/map.h"
#include "base/store.h"
#include "net/chunk.h"
#include "net/farm.h"

struct uploader {
    struct farm *farm;
    struct store cache;
    const struct map *files; /* paths of blobs that are not in the cache, by digest */
    /* What the farm is believed to have. When that explains most of a blob, nothing is asked. */
    struct chunk_index *sent;
    int cancel_socket;
    struct traffic *traffic;
};

bool upload(const struct uploader *uploader, const struct digests *ids, struct err *err);
