/* build.h: runs rnvcc for a report, in such a way that the same build is a cache hit next time
 * and no file stays behind. */
#pragma once
#include "base/err.h"
#include "report/kernel.h"

struct build_input {
    const char *extension;
    struct span bytes;
};

struct build {
    const char *file;  /* what the user knows the input as */
    struct strs words; /* nvcc's arguments, which need no -o, -fatbin or -Xptxas -v */
    struct LIST_OF(struct build_input) inputs; /* become files, named after the words */

    bool ok;
    struct err err;
    struct span fatbin, log;
};
struct builds LIST_OF(struct build);

void build_add_target(struct build *build, struct arena *arena, struct arch arch);
/* Runs several at once, with their files in `dir`. Prints the tools' warnings and errors. */
void builds_run(struct builds *builds, const char *dir, struct arena *arena);
