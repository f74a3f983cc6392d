/* table.h: a report for a terminal. A name has a line to itself, so no name can bend a column. */
#pragma once
#include "net/json.h"

/* Prints the kernels, and the difference if the report has one, on standard output. */
void table_print(const json_t *report, bool full_names);
/* Prints them on standard error. */
void table_print_breaches(const json_t *breaches, bool full_names);
