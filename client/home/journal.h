/* journal.h: what became of each recent call, and why. Writing never fails a call. */
#pragma once
#include "home/stats.h"

struct journal_entry {
    uint64_t began_ms, ms; /* the first since 1970 */
    const char *dir, *files;
    enum route route;
    enum reason reason;
    const char *detail;     /* of the reason */
    const char *miss;       /* why there was no record of the whole call */
    const char *unrecorded; /* why none was made */
    uint64_t run[TOOLS], reused[TOOLS];
    uint64_t saved_ms;
};
struct journal LIST_OF(struct journal_entry);

/* Also counts the call. */
void journal_add(const struct settings *settings, const struct journal_entry *entry);
/* Oldest first. */
struct journal journal_read(const struct settings *settings, struct arena *arena);
