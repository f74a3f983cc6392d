/* nvcc.h: finds the real nvcc, and never rnvcc itself. */
#pragma once
#include "home/settings.h"

/* In a stand-in toolkit's bin folder: a link to the real nvcc. */
#define SHIM_LINK ".rnvcc-real-nvcc"
/* The variable that holds nvcc_find's note. */
#define NVCC_CALLERS "RNVCC_CALLERS"

struct nvcc {
    const char *path;
    const char *name; /* its argv[0], from which it finds its toolkit */
};

/* Whether a first argument names a compiler, as when rnvcc is a launcher. */
bool nvcc_is_named_by(const char *argument);
/* `called_as` is our own argv[0]; `named` is a launcher's first argument, or NULL.
 * Leaves a note in the environment, so that a script that leads back here finds the next nvcc. */
bool nvcc_find(struct nvcc *nvcc, struct arena *arena, const struct settings *settings,
               const char *called_as, const char *named, struct err *err);
