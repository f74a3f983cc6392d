/* observe.h: runs a tool on this machine and learns what it depended on. */
#pragma once
#include "base/proc.h"
#include "observe/facts.h"

#define DOUBT_CLOCK "the source uses __DATE__, __TIME__ or __TIMESTAMP__"

struct observation {
    struct facts *facts;
    const char *scratch; /* files in this directory are ours, not the user's */
    int64_t since_ns;    /* from clock_next_file_tick, before the run */
    /* Set if a script ran, or a program that is no part of a known compiler. */
    bool ran_others;
};

/* As proc_capture. `proc.env` is set. */
bool observe(struct observation *observation, struct proc proc, struct capture *capture,
             struct err *err);

/* Sets `env` so that a tool sees the files under `root` in place of those at the same paths. */
bool overlay_env(struct arena *arena, struct strs *env, const char *root, struct err *err);
