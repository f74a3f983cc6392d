/* results.h: a smoke run's results, which are JSON (docs/smoke-tests.md), for people and for CI. */
#pragma once
#include "net/json.h"

size_t results_count_failures(const json_t *results);
void results_print(const json_t *results);
void results_write_junit(const json_t *results, struct buf *out);
