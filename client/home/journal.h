/* journal.h: what became of each recent call, and why. Writing never fails a call. */
#pragma once
#include "graph/timeline.h"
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
    const char *job;          /* its id in the farm's logs, if it went there */
    uint64_t sent, received;  /* bytes, for its jobs */
    uint64_t cores;           /* this machine's slots, if it needed any */
    struct timeline timeline; /* since `began_ms` */
    struct span unread_timeline;
};
struct journal LIST_OF(struct journal_entry);

/* Also counts the call. */
void journal_add(const struct settings *settings, const struct journal_entry *entry);
/* In the order in which the calls ended, and without their timelines. */
struct journal journal_read(const struct settings *settings, struct arena *arena);
/* The same, for one file's bytes, which it borrows. Damaged entries are left out. */
void journal_parse(struct span bytes, struct arena *arena, struct journal *journal);
void journal_read_timeline(struct journal_entry *entry, struct arena *arena);
