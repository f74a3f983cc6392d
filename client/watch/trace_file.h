/* trace_file.h: a build in Chrome's trace format, which Perfetto opens. */
#pragma once
#include "watch/last_build.h"

bool trace_file_write(const struct last_build *build, const char *path, struct err *err);
