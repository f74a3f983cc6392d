/* kept_passes.h: where a call's files cannot change, as in a posted compile's sandbox, equal
 * preprocessor passes run once. They are kept in the folder that a variable names. */
#pragma once
#include "observe/observe.h"

#define KEPT_PASSES_VARIABLE "RNVCC_KEPT_PASSES"
/* Appears in that folder if a pass depended on more than files, such as on the clock. */
#define KEPT_PASSES_DOUBT "doubt"

/* As observe, for a command that ends in the path of its output. */
bool kept_passes_observe(struct observation *observation, struct proc proc, struct capture *capture,
                         struct err *err);
