/* gather.h: all the kernels of a request's inputs, built as far as their figures need. */
#pragma once
#include "base/err.h"
#include "report/kernel.h"
#include "report/request.h"

/* Builds keep their files in `dir` while they run. */
bool gather_kernels(const struct request *request, const char *dir, struct arena *arena,
                    struct kernels *kernels, struct err *err);
