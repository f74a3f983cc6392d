/* tree.h: part of a client's file system, as a stage is to see it. A tree travels as a blob. */
#pragma once
#include "base/wire.h"

enum entry_kind {
    ENTRY_DIR,
    ENTRY_LINK,
    ENTRY_FILE,
    ENTRY_CODE,        /* a program or a library */
    ENTRY_PLACEHOLDER, /* a size and a time, without the bytes */
    ENTRY_KINDS
};

struct tree_entry {
    enum entry_kind kind;
    const char *path; /* absolute */
    const char *target;
    struct digest id;
    uint64_t size, modified_s;
};
/* Parents come before their children. */
struct tree LIST_OF(struct tree_entry);

bool tree_entry_has_blob(const struct tree_entry *entry);
void tree_encode(const struct tree *tree, struct buf *out);
/* Borrows `bytes`. */
bool tree_decode(struct span bytes, struct arena *arena, struct tree *tree, struct err *err);
