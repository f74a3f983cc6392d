/* trial.h: carries out one smoke test. */
#pragma once
#include "gpu/description.h"
#include "module.h"

/* Gives the test's result as JSON. `sanitizer` is the tool that watches this process, or "".
 * `is_fatal` is set if the context is of no more use. */
json_t *trial_run(const struct smoke_test *test, const struct kernels *kernels,
                  const char *sanitizer, bool *is_fatal);
