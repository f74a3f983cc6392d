/* letters.h: names in which case does not count. */
#pragma once
#include "base/arena.h"

char *text_lower(struct arena *arena, const char *text);
