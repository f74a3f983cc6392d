/* err.h: a failure as a code for programs and a sentence for people.
 * The err_ calls return false, so that a caller can write `return err_set(...)`. */
#pragma once
#include "base/arena.h"

/* These numbers cross the wire: append only. */
enum err_code {
    ERR_NONE,
    ERR_SYSTEM,      /* this machine: a file, a process, a full disk */
    ERR_INVALID,     /* malformed input */
    ERR_LIMIT,       /* input past a stated limit */
    ERR_UNREACHABLE, /* no answer from the farm */
    ERR_UNTRUSTED,   /* the server is not the pinned one */
    ERR_TOKEN,       /* unknown, revoked or expired */
    ERR_FORBIDDEN,   /* the token lacks the role or the right */
    ERR_VERSION,
    ERR_NOT_FOUND,
    ERR_MISSING, /* a blob is gone; sending it again mends that */
    ERR_BUSY,
    ERR_NO_WORKER,
    ERR_FAULT, /* a stage was lost to its machine, not to its input */
    ERR_CANCELLED,
    ERR_MEMORY, /* a stage outgrew its worker */
    ERR_CODES
};

struct err {
    enum err_code code;
    char text[600];
};

PRINTF_LIKE(3) bool err_set(struct err *err, enum err_code code, const char *format, ...);
/* ERR_SYSTEM, with errno's text after the sentence. */
PRINTF_LIKE(2) bool err_errno(struct err *err, const char *format, ...);
/* Puts context before the sentence and keeps the code. */
PRINTF_LIKE(2) bool err_wrap(struct err *err, const char *format, ...);
/* Prints "PROGRAM: sentence" and gives the exit status for it. */
int err_report(const struct err *err);

const char *err_code_name(enum err_code code);
enum err_code err_code_named(const char *name);
