/* execute.h: gets a call's stages run: on the farm, or here if that fails and the user allows it.
 */
#pragma once
#include "wrapper/lower.h"

struct execution {
    struct lowering lowering;
    struct outcome outcome;
    bool on_farm;
    bool has_farm_part; /* the farm runs the stages before the host compile */
};

/* On failure `on_farm` tells whether that was the farm's doing. */
bool execute(struct call *call, struct execution *execution, struct err *err);
/* Only sends a finished `lowering` to the farm, and reads its outcome. */
bool execute_on_farm(struct call *call, struct execution *execution, struct err *err);
/* Unset if the tool did not write the file. */
struct digest execution_product(const struct execution *execution, const struct plan_file *file);
