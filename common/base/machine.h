/* machine.h: what this process may use, within its affinity mask and its cgroup's limits. */
#pragma once
#include "base/arena.h"

unsigned machine_cores(void);
uint64_t machine_memory(void);
/* The processor type, as `uname -m` prints it. */
const char *machine_processor(void);
/* The host's name. */
const char *machine_name(struct arena *arena);
