/* baseline.h: the difference between a saved report and a new one. */
#pragma once
#include "base/err.h"
#include "net/json.h"

/* The saved rows whose name contains `wanted`; NULL on failure. */
json_t *baseline_load(const char *path, const char *wanted, struct err *err);
/* An object with "matched", "added", "removed" and "changed" (docs/reports.md). */
json_t *baseline_compare(const json_t *saved, const json_t *rows);
