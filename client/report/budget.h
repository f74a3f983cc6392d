/* budget.h: limits that every kernel must keep. A figure that is unknown keeps none. */
#pragma once
#include "net/json.h"

#define NO_BUDGET UINT64_MAX

struct budget {
    uint64_t registers, spills, stack, shared, occupancy;
    bool no_worse;
};

/* An array with an object for each breach. `difference` is from baseline_compare, or NULL. */
json_t *budget_check(const struct budget *budget, const json_t *rows, const json_t *difference);
