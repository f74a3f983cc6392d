/* front_stage.h: runs a front stage (graph/front.h) in a sandbox that shows one of our toolkits. */
#pragma once
#include "sandbox.h"
#include "toolchains.h"

/* `blobs` gets the ids of all that the result brings with it, which is then in the store. */
bool front_stage_run(const struct toolchains *toolchains, struct sandbox *sandbox,
                     struct workspace *space, struct result *result, struct digests *blobs,
                     struct err *err);
