/* toolkit.h: one of this worker's own CUDA toolkits, as posted compiles get to see it. */
#pragma once
#include "base/err.h"
#include "observe/site.h"

/* Something of this machine's that a sandbox shows, read-only. */
struct exposure {
    const char *path, *source;
    const char *link_target; /* NULL unless it is a link */
};

struct toolkit {
    const char *trait; /* see graph/front.h */
    const char *front;
    struct strs env;
    struct LIST_OF(struct exposure) exposures;
};

/* The folder of the program that `nvcc`, which may be a script, leads to. */
const char *toolkit_bin_dir(struct arena *arena, const char *nvcc);

struct toolkit_parts {
    const char *bin, *gcc;
    const char *release;  /* the line of --version */
    struct digests tools; /* of the stages' programs, with their libraries */
};
/* Fails, saying what is missing, if the parts cannot serve posted compiles. */
bool toolkit_describe(struct toolkit *toolkit, const struct toolkit_parts *parts,
                      const struct site *site, struct arena *arena, struct err *err);
