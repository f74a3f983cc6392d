/* module.h: a loaded module's kernels, as the driver describes them. */
#pragma once
#include "base/err.h"
#include "net/json.h"

struct kernel {
    void *handle;
    const char *symbol, *name;
    struct LIST_OF(size_t) parameter_sizes;
};
struct kernels LIST_OF(struct kernel);

bool module_load(const void *image, struct arena *arena, struct kernels *kernels, struct err *err);
json_t *kernel_describe(const struct kernel *kernel);
/* By symbol, or by name with or without its parameters. NULL unless exactly one fits. */
const struct kernel *kernel_find(const struct kernels *kernels, const char *wanted,
                                 struct err *err);
