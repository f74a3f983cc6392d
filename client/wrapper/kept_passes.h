/* kept_passes.h: where a call's files cannot change, as in a posted compile's sandbox, equal
 * preprocessor passes run once. They are kept in the folder that a variable names. */
#pragma once
#include "observe/observe.h"

#define KEPT_PASSES_VARIABLE "RNVCC_KEPT_PASSES"
/* Appears in that folder if a pass depended on more than files, such as on the clock. */
#define KEPT_PASSES_DOUBT "doubt"

/* As observe, for a command that ends in the path of its output. A pass that asks about the
 * processor is not kept, since the next call may run on another. */
bool kept_passes_observe(struct observation *observation, struct proc proc, bool asks_processor,
                         struct capture *capture, struct err *err);
