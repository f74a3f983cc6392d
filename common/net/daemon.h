/* daemon.h: what the server, the worker and the agent do alike as long-lived processes. */
#pragma once
#include "base/err.h"
#include <sys/types.h>

/* Makes the directory and holds its lock until the process ends; ERR_BUSY if another holds it.
 * Call it before any thread starts: it also takes over the signals that ask for a stop. */
bool daemon_begin(const char *data_dir, struct err *err);
/* How many times a stop has been asked for. */
unsigned daemon_is_stopping(void);
/* The process that holds the directory's lock, or 0. */
pid_t daemon_find(const char *data_dir);
