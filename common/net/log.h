/* log.h: a daemon's log: one JSON object a line on standard error, so users' text stays text. */
#pragma once
#include "base/text.h"

/* `fields` alternates names and values. Never pass a secret. */
void log_fields(const char *event, const char *const *fields);
#define LOG(event, ...) log_fields(event, STRS(__VA_ARGS__))
