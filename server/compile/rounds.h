/* rounds.h: runs a post's front stage and the graphs that it asks for, in turn, as one job. */
#pragma once
#include "compile/post.h"
#include "job.h"

struct rounds {
    struct job job;
    const struct post *post;
    const struct post_owner *owner;
    const char *salt; /* see front_inputs */

    struct tree files;
    size_t question_bytes;
    struct digest verdict_id;
    struct front_verdict verdict;
    bool holds_once; /* the verdict rests on the clock, a GPU or a failure */
};

/* Closes the job. */
bool rounds_run(struct rounds *rounds, struct err *err);
