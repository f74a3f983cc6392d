/* progress.h: a progress bar on standard error. Where that is no terminal, it prints a line for
 * each quarter. One thread at a time. */
#pragma once
#include "base/text.h"

struct progress {
    const char *title;
    uint64_t total, done, had; /* `had` did not have to be fetched */
    int64_t began_ms, drawn_ms;
    bool is_terminal;
};
void progress_begin(struct progress *progress, const char *title, uint64_t total, uint64_t had);
void progress_add(struct progress *progress, uint64_t bytes);
void progress_end(const struct progress *progress);

struct size_text {
    char text[24];
};
/* Such as "41.5 MiB". */
struct size_text size_text(uint64_t bytes);
