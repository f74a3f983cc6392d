/* store.h: blobs on disk, named by the SHA-256 of their bytes, and small entries under keys.
 * What a store returns is whole and verified, or absent. Any number of threads and processes may
 * share one directory. */
#pragma once
#include "base/digest.h"
#include "base/file.h"

struct store_root *store_root_open(struct arena *arena, const char *dir, uint64_t max_bytes,
                                   struct err *err);
/* If the store is over its limit, removes what was used least recently. */
void store_root_trim(struct store_root *root);
/* For a daemon, whose disk is its own: also trims if a write has found that disk full. */
void store_root_make_room(struct store_root *root);
uint64_t store_root_size(const struct store_root *root);

/* One owner's part of a root. Parts share the size limit and nothing else. */
struct store {
    struct store_root *root;
    const char *owner; /* a file name */
};

/* Servers share a store by keeping its entries, its blobs, or both, elsewhere. */
struct entry_name {
    const char *owner, *kind;
    const struct digest *key;
};
struct entry_keeper {
    void *context;
    bool (*get)(void *context, const struct entry_name *name, struct buf *value);
    bool (*set)(void *context, const struct entry_name *name, struct span value);
};
/* With one of these the directory is only a cache. */
enum blob_state { BLOB_UNKNOWN, BLOB_AGEING /* it wants to be put again */, BLOB_KEPT };
struct blob_keeper {
    void *context;
    enum blob_state (*state)(void *context, const struct store *store, const struct digest *id);
    bool (*put)(void *context, const struct store *store, const struct digest *id,
                struct span bytes, struct err *err);
    /* Gives only bytes that match the id. */
    bool (*get)(void *context, const struct store *store, const struct digest *id, struct buf *out,
                struct err *err);
};
/* An entry that this refuses is absent. */
struct entry_censor {
    void *context;
    bool (*allows)(void *context, const char *kind, struct span value);
};
/* Each may be left zeroed. Call it before the root is used. */
void store_root_configure(struct store_root *root, struct entry_keeper entries,
                          struct blob_keeper blobs, struct entry_censor censor);

/* Bytes that do not hash to `id` are refused and leave no trace. */
bool store_put_as(const struct store *store, const struct digest *id, struct span bytes,
                  struct err *err);
bool store_put(const struct store *store, struct span bytes, struct digest *id, struct err *err);
/* Counts as a use. A damaged blob is removed. */
bool store_has(const struct store *store, const struct digest *id);
/* Fails with ERR_MISSING, unless a keeper is at fault. */
bool store_view(const struct store *store, const struct digest *id, struct view *view,
                struct err *err);
/* Appends the blob, or fails with ERR_MISSING. */
bool store_read(const struct store *store, const struct digest *id, struct buf *out,
                struct err *err);
/* Where the blob would be. The file is executable and read-only. */
char *store_path(struct arena *arena, const struct store *store, const struct digest *id);

/* `kind` is a file name. An entry that cannot be written is only a later miss. */
bool store_set(const struct store *store, const char *kind, const struct digest *key,
               struct span value);
/* The value lives in the arena. */
bool store_get(const struct store *store, const char *kind, const struct digest *key,
               struct arena *arena, struct span *value);

/* An entry that names a few blobs, the latest first. */
struct digests store_get_list(const struct store *store, const char *kind, const struct digest *key,
                              struct arena *arena);
void store_push_list(const struct store *store, const char *kind, const struct digest *key,
                     const struct digest *id);

/* Waits for whoever is working out this entry, so that a parallel build does that once.
 * Gives a descriptor to close afterwards. */
int store_claim(const struct store *store, const struct digest *key);
