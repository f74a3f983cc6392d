/* screen.h: a terminal that one picture fills, and lines of text that fit it. */
#pragma once
#include "base/err.h"
#include "base/text.h"

struct screen_size {
    size_t columns, rows;
};
/* Of standard output, or else of a tall page. */
struct screen_size screen_size(void);

/* The text, cut or padded to `width` columns. What cannot be printed becomes '?'. */
const char *screen_fit(struct arena *arena, const char *text, size_t width);
/* Whether the locale can show block characters. Needs setlocale, as screen_fit does. */
bool screen_has_blocks(void);

/* Takes over the terminal until screen_close. Call it before any thread starts. */
struct screen *screen_open(struct arena *arena, struct err *err);
void screen_close(struct screen *screen);
/* No line may be wider than the screen. */
void screen_show(const struct strs *lines);
enum screen_event { SCREEN_TIME_IS_UP, SCREEN_NEEDS_DRAWING, SCREEN_QUIT };
enum screen_event screen_wait(struct screen *screen, int64_t deadline_ms);
