#include "cuda_path.h"
#include "base/file.h"
#include <stdlib.h>

const char *cuda_path_find(struct arena *arena, const char *name)
{
    return path_which(arena, name,
                      arena_printf(arena, "%s:/usr/local/cuda/bin", getenv("PATH") ?: "/usr/bin"));
}
