/* Any bytes, as nvcc's plan. */
#include "plan/plan.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA(arena);
    struct span bytes = { (const char *)data, size };
    struct plan plan;
    struct err err;
    if (plan_parse(&plan, &arena, bytes, "/scratch", &err))
        EACH (step, &plan.steps) {
            plan_line(&plan, &arena, *step, true);
            plan_temporary_names(&arena, *step);
        }
    return 0;
}
