/* libraries.h: which of a toolkit's files a client gets only on request, and under what name. */
#pragma once
#include "base/text.h"

/* Such as "cublas" or "cublas-static". NULL for what every client gets. */
const char *library_of(struct arena *arena, const char *path);
/* All others that a program needs if it links this one. */
struct strs library_needs(struct arena *arena, const char *library);
