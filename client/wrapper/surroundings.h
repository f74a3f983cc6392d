/* surroundings.h: all that a stage needs and the plan does not name: its tool, its environment,
 * and the sources that its output or its messages draw on. */
#pragma once
#include "wrapper/call.h"

/* Sets the stage's directory, environment, trees and display. */
bool surroundings_fill(struct call *call, const struct step *step, struct stage *stage,
                       struct err *err);
/* Whether a worker can word the host compiler's messages as this machine would. */
bool surroundings_can_match_locale(void);
