/* slots.h: keeps all of a user's calls within this machine's cores and memory, so that a build
 * may ask for as many jobs as the farm has. A slot is a lock, which ends with its holder. */
#pragma once
#include "home/settings.h"

struct slots {
    const char *path;
    unsigned count;
};
struct slots slots_open(const struct settings *settings, struct arena *arena);

/* Waiting callers stand in line, so that each gets all its slots before the next gets any.
 * Gives a descriptor to close when done with taking slots. */
int slots_join_line(const struct slots *slots);
/* Gives a descriptor to close when done with the slot, or -1 if all are taken. */
int slots_try(const struct slots *slots);
int slots_wait(const struct slots *slots);
