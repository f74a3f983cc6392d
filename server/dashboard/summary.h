/* summary.h: what is kept of a job that has ended. It passes between a farm's servers, and has a
 * bounded size however large the job was. */
#pragma once
#include "graph/timeline.h"

enum job_end {
    END_CACHED, /* no stage had to run */
    END_DONE,
    END_FAILED,    /* a tool refused its input */
    END_SENT_BACK, /* a tool needs a file that only the client has */
    END_CANCELLED,
    END_NO_WORKER,
    END_FAULT,
    JOB_ENDS
};
const char *job_end_name(enum job_end end);

struct summary {
    const char *team, *id, *user, *label;
    enum job_end end;
    uint64_t ended_ms, ms; /* the first since 1970 */
    uint64_t run, reused;  /* stages */

    /* The details. */
    const char *fault;
    struct timeline timeline;
    struct span messages;
    bool is_cut;           /* some stages or messages are left out */
    struct digests cubins; /* in the team's store */
};

/* Fills in the end, the counts and the details. `fault` may be NULL. Borrows names. */
void summary_fill(struct summary *summary, struct arena *arena, const struct graph *graph,
                  const struct outcome *outcome, const struct err *fault);
void summary_encode(const struct summary *summary, struct buf *out);
/* Borrows the bytes. With no arena it leaves out the details, and reads at most this many. */
enum { MOST_HEAD_BYTES = 512 };
bool summary_decode(struct span bytes, struct arena *arena, struct summary *summary);
