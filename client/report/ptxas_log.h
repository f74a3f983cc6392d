/* ptxas_log.h: what `ptxas -v` prints, the only source of spill figures. */
#pragma once
#include "report/kernel.h"
#include <stdio.h>

/* Sets the spills of those kernels that the log tells of. */
void ptxas_log_apply(struct span log, struct kernels *kernels);
/* Prints the lines that are not there because of -v. */
void ptxas_log_print_others(struct span log, FILE *stream);
