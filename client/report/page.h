/* page.h: a report as one HTML file that needs no other. */
#pragma once
#include "base/err.h"
#include "net/json.h"

bool page_write(const json_t *report, const char *path, struct err *err);
