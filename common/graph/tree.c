#include "graph/tree.h"

enum { MOST_ENTRIES = 200000 };

bool tree_entry_has_blob(const struct tree_entry *entry)
{
    return entry->kind == ENTRY_FILE || entry->kind == ENTRY_CODE;
}

void tree_encode(const struct tree *tree, struct buf *out)
{
    put_number(out, tree->n);
    EACH (entry, tree) {
        put_number(out, entry->kind);
        put_text(out, entry->path);
        if (entry->kind == ENTRY_LINK)
            put_text(out, entry->target);
        if (tree_entry_has_blob(entry))
            put_digest(out, &entry->id);
        if (entry->kind == ENTRY_PLACEHOLDER) {
            put_number(out, entry->size);
            put_number(out, entry->modified_s);
        }
    }
}

bool tree_decode(struct span bytes, struct arena *arena, struct tree *tree, struct err *err)
{
    struct wire in = { bytes, false };
    for (size_t n = get_count(&in, MOST_ENTRIES); n && !in.bad; n--) {
        struct tree_entry *entry = LIST_ADD(arena, tree);
        entry->kind = get_below(&in, ENTRY_KINDS);
        entry->path = get_text(&in);
        if (entry->kind == ENTRY_LINK)
            entry->target = get_text(&in);
        if (tree_entry_has_blob(entry))
            entry->id = get_digest(&in);
        if (entry->kind == ENTRY_PLACEHOLDER) {
            entry->size = get_below(&in, 1ULL << 40);
            entry->modified_s = get_below(&in, INT64_MAX);
        }
    }
    return wire_end(&in, "a file tree", err);
}
