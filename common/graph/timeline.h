/* timeline.h: when each piece of a call's work waited and ran, for the page and for traces. */
#pragma once
#include "graph/graph.h"

/* Stored in the journal: append only. */
enum lap_kind {
    LAP_RAN,
    LAP_FAILED,
    LAP_REUSED,
    LAP_SHARED,     /* another call had begun the run */
    LAP_GUESS,      /* it ran ahead, and its result became no stage's */
    LAP_UNFINISHED, /* the job ended first */
    /* These run no tool. */
    LAP_PLAN,
    LAP_UPLOAD,
    LAP_DOWNLOAD,
    LAP_FARM_FAILED, /* the wait for a job that the farm did not finish */
    LAP_KINDS
};

struct lap {
    enum lap_kind kind;
    enum tool tool;
    const char *target; /* an architecture or a GPU, or "" */
    const char *worker; /* "" for the client's own machine */
    /* In ms, and in this order. It waits for a slot until `taken`, and for its files until `began`.
     */
    uint64_t asked, taken, began, ended;
};
struct timeline LIST_OF(struct lap);

const char *lap_kind_name(enum lap_kind kind);
/* The tool, or else the kind. */
const char *lap_name(const struct lap *lap);
/* What it waits for before it is taken. */
const char *lap_wait_name(const struct lap *lap);
/* Brings forward each of its times that is later. */
void lap_end_by(struct lap *lap, uint64_t ms);
/* The architecture that a tool's arguments name, or "". */
const char *lap_target(const struct strs *argv);

/* Adds the stages of a run that began at `began_ms` and was over by `ended_ms`. Borrows names. */
void timeline_add_run(struct timeline *timeline, struct arena *arena, const struct graph *graph,
                      const struct outcome *outcome, uint64_t began_ms, uint64_t ended_ms);
/* Long names are cut. */
void timeline_encode(const struct timeline *timeline, struct buf *out);
struct timeline timeline_decode(struct wire *in, struct arena *arena);

/* At most `most` bytes, and never a part of a UTF-8 character. */
struct span span_cut(struct span text, size_t most);
void put_short_text(struct buf *out, const char *text, size_t most);
