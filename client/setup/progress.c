#include "setup/progress.h"
#include "base/clock.h"
#include "home/terminal.h"
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { REDRAW_MS = 100, BAR_COLUMNS = 20 };

struct size_text size_text(uint64_t bytes)
{
    struct size_text size;
    unsigned shift = bytes >> 30 ? 30 : bytes >> 20 ? 20 : 10;
    snprintf(size.text, sizeof size.text, "%.1f %ciB", (double)bytes / (double)(1ULL << shift),
             " KMG"[shift / 10]);
    return size;
}

static void draw(struct progress *progress)
{
    BUF(line);
    struct winsize window = { 0 };
    progress->drawn_ms = clock_ms();
    uint64_t rate = (progress->done - progress->had) * 1000 /
                    (uint64_t)(progress->drawn_ms - progress->began_ms + 1);
    buf_printf(&line, "%s [", progress->title);
    for (uint64_t i = 0; i < BAR_COLUMNS; i++)
        buf_add_text(&line, i < progress->done * BAR_COLUMNS / progress->total ? "#" : "-");
    buf_printf(&line, "] %3d%% of %s", (int)(progress->done * 100 / progress->total),
               size_text(progress->total).text);
    if (rate)
        buf_printf(&line, ", %s/s", size_text(rate).text);
    if (rate && progress->done < progress->total)
        buf_printf(&line, ", %llu s left",
                   (unsigned long long)(progress->total - progress->done) / rate + 1);
    /* A line that wraps could not be drawn over. */
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    if (progress->is_terminal)
        fprintf(stderr, "\r%.*s\033[K", window.ws_col - 1, line.at);
    else
        fprintf(stderr, "%s\n", line.at);
}

void progress_begin(struct progress *progress, const char *title, uint64_t total, uint64_t had)
{
    *progress =
        (struct progress){ title, total,      had,
                           had,   clock_ms(), .is_terminal = terminal_can_draw(STDERR_FILENO) };
    draw(progress);
}

void progress_add(struct progress *progress, uint64_t bytes)
{
    uint64_t quarter = progress->done * 4 / progress->total;
    progress->done += bytes;
    if (progress->done * 4 / progress->total > quarter ||
        (progress->is_terminal && clock_ms() >= progress->drawn_ms + REDRAW_MS))
        draw(progress);
}

void progress_end(const struct progress *progress)
{
    if (progress->is_terminal)
        fputc('\n', stderr);
}
