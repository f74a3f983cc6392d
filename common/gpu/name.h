/* name.h: kernel names for people. */
#pragma once
#include "base/text.h"

/* The symbol itself if it is not a mangled name. */
const char *name_demangle(struct arena *arena, const char *symbol);
/* At most `width` bytes; `width` is 4 or more. Namespaces go first, then the parameters, then
 * template arguments from the innermost out. */
const char *name_shorten(struct arena *arena, const char *name, size_t width);
