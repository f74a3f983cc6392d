#include "home/journal.h"
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* A build of 10,000 files fits. */
enum { ROTATE_BYTES = 8 << 20 };

static const char *journal_path(const struct settings *settings, struct arena *arena, bool older)
{
    return path_join(arena, settings->state_dir, older ? "v2.journal.old" : "v2.journal");
}

static void count(const struct settings *settings, const struct journal_entry *entry)
{
    _Atomic uint64_t *counters = stats_open(settings);
    counters[COUNT_CALLS + entry->route]++;
    counters[COUNT_REASONS + entry->reason]++;
    counters[COUNT_MS_SAVED] += entry->saved_ms;
    for (enum tool tool = 0; tool < TOOLS; tool++) {
        counters[COUNT_STAGES_RUN + tool] += entry->run[tool];
        counters[COUNT_STAGES_REUSED + tool] += entry->reused[tool];
    }
}

static void encode(const struct journal_entry *entry, struct buf *out)
{
    put_number(out, entry->began_ms);
    put_number(out, entry->ms);
    put_text(out, entry->dir);
    put_text(out, entry->files);
    put_number(out, entry->route);
    put_number(out, entry->reason);
    put_text(out, entry->detail);
    put_text(out, entry->miss);
    put_text(out, entry->unrecorded);
    put_number(out, entry->saved_ms);
    put_text(out, entry->job);
    put_number(out, entry->sent);
    put_number(out, entry->received);
    put_number(out, entry->cores);
    put_number(out, TOOLS);
    for (enum tool tool = 0; tool < TOOLS; tool++) {
        put_number(out, entry->run[tool]);
        put_number(out, entry->reused[tool]);
    }
    timeline_encode(&entry->timeline, out);
}

static bool decode(struct span bytes, struct journal_entry *entry)
{
    struct wire in = { bytes, false };
    entry->began_ms = get_below(&in, MOST_MS << 4);
    entry->ms = get_below(&in, MOST_MS);
    entry->dir = get_text(&in);
    entry->files = get_text(&in);
    entry->route = get_below(&in, ROUTES);
    entry->reason = get_below(&in, REASONS);
    entry->detail = get_text(&in);
    entry->miss = get_text(&in);
    entry->unrecorded = get_text(&in);
    entry->saved_ms = get_number(&in);
    entry->job = get_text(&in);
    entry->sent = get_below(&in, INT64_MAX);
    entry->received = get_below(&in, INT64_MAX);
    entry->cores = get_below(&in, UINT32_MAX);
    for (size_t tool = 0, tools = get_count(&in, TOOLS); tool < tools; tool++) {
        entry->run[tool] = get_number(&in);
        entry->reused[tool] = get_number(&in);
    }
    entry->unread_timeline = in.rest;
    return !in.bad;
}

void journal_add(const struct settings *settings, const struct journal_entry *entry)
{
    ARENA(arena);
    BUF(bytes);
    BUF(frame);
    count(settings, entry);
    encode(entry, &bytes);
    put_frame(&frame, buf_span(&bytes));
    const char *path = journal_path(settings, &arena, false);
    /* One appending write keeps the entries of parallel calls apart. */
    FD(fd, open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
    if (fd < 0)
        return;
    bool whole = fd_write(fd, buf_span(&frame));
    off_t end = lseek(fd, 0, SEEK_CUR);
    if (!whole || (end > ROTATE_BYTES && end - (off_t)frame.n <= ROTATE_BYTES))
        rename(path, journal_path(settings, &arena, true));
}

void journal_parse(struct span bytes, struct arena *arena, struct journal *journal)
{
    for (struct span frame; take_frame(&bytes, &frame);) {
        struct journal_entry entry = { 0 };
        if (decode(frame, &entry))
            *LIST_ADD(arena, journal) = entry;
    }
}

struct journal journal_read(const struct settings *settings, struct arena *arena)
{
    struct journal journal = { 0 };
    for (int older = 1; older >= 0; older--) {
        BUF(bytes);
        struct err ignored;
        file_read(journal_path(settings, arena, older), &bytes, &ignored);
        journal_parse(span_copy(arena, buf_span(&bytes)), arena, &journal);
    }
    return journal;
}

void journal_read_timeline(struct journal_entry *entry, struct arena *arena)
{
    struct wire in = { entry->unread_timeline, false };
    entry->timeline = timeline_decode(&in, arena);
    if (in.bad)
        entry->timeline.n = 0;
    /* The clock may have been set meanwhile. */
    EACH (lap, &entry->timeline)
        lap_end_by(lap, entry->ms);
}
