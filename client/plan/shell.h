/* shell.h: splits the shell text that nvcc prints, and reads, into words. */
#pragma once
#include "base/text.h"

/* Expands $NAME from `variables`. Gives false if a shell might do more than the words show: any
 * other expansion, a pattern, a redirection or an open quote. The words are then only a guess. */
bool shell_split(struct arena *arena, const char *line, const struct strs *variables,
                 struct strs *words);
