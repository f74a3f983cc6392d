#include "watch/words.h"
#include <time.h>

const char *words_duration(struct arena *arena, uint64_t ms)
{
    uint64_t seconds = ms / 1000;
    if (!seconds)
        return arena_printf(arena, "%lu ms", ms);
    if (seconds < 100)
        return arena_printf(arena, "%.1f s", (double)ms / 1000);
    return seconds < 3600 ? arena_printf(arena, "%lu min %lu s", seconds / 60, seconds % 60)
                          : arena_printf(arena, "%lu h %lu min", seconds / 3600, seconds / 60 % 60);
}

const char *words_count(struct arena *arena, uint64_t count, const char *noun)
{
    return arena_printf(arena, "%lu %s%s", count, noun, count == 1 ? "" : "s");
}

unsigned words_percent(uint64_t part, uint64_t whole)
{
    return whole ? (unsigned)((100 * part + whole / 2) / whole) : 0;
}

const char *words_moment(struct arena *arena, const char *format, uint64_t ms)
{
    char text[64] = "";
    struct tm parts;
    if (localtime_r(&(time_t){ (time_t)(ms / 1000) }, &parts))
        strftime(text, sizeof text, format, &parts);
    return arena_strdup(arena, text);
}
