/* rows.h: kernels as the JSON objects of a report (docs/reports.md). The table, the page, the
 * budgets and the comparison all read these, so a saved report serves as well as a new one. */
#pragma once
#include "net/json.h"
#include "report/kernel.h"

struct launch {
    int64_t block_size; /* 0 for each kernel's best */
    int64_t dynamic_shared;
};

/* An array, sorted by file, name and architecture, of the kernels whose name contains `wanted`. */
json_t *rows_make(const struct kernels *kernels, const char *wanted, struct launch launch);

/* A figure for people: "?" if it is unknown. */
const char *figure_text(struct arena *arena, const json_t *figure);
/* An object with the row's name, file and architecture, to say something about it. */
json_t *row_reference(const json_t *row);
