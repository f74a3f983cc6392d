/* gpu_access.h: what a sandbox needs in order to use one GPU, and no other. */
#pragma once
#include "sandbox.h"

struct gpu_access {
    const char *number; /* in its device file's name; "" if unknown */
    const char *uuid;
    const char *driver_dir;
    const char *sanitizer; /* compute-sanitizer's own file; NULL if this worker has none */
};

/* Adds to the sandbox's mounts and command, and to the built workspace's environment. */
bool gpu_access_grant(const struct gpu_access *access, struct sandbox *sandbox,
                      struct workspace *space, struct err *err);
const char *gpu_access_find_sanitizer(struct arena *arena);
