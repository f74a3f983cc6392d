/* words.h: figures as people read them. */
#pragma once
#include "base/arena.h"

/* Such as "40 ms", "3.2 s" or "4 min 10 s". */
const char *words_duration(struct arena *arena, uint64_t ms);
/* Such as "1 call" or "3 calls". */
const char *words_count(struct arena *arena, uint64_t count, const char *noun);
/* Rounded; 0 if the whole is. */
unsigned words_percent(uint64_t part, uint64_t whole);
/* A time since 1970 in the local zone, as strftime writes it. */
const char *words_moment(struct arena *arena, const char *format, uint64_t ms);
