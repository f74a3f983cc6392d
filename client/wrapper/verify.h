/* verify.h: the `verify` setting: runs `nvcc --keep` after rnvcc and compares what each left. */
#pragma once
#include "wrapper/call.h"

/* The call has its plan and has ended with `status`. nvcc's outputs are the ones that stay; one of
 * rnvcc's that differs is kept beside it. */
void verify(struct call *call, int status);
