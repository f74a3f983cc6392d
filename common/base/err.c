#include "base/err.h"
#include "base/text.h"
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

static const char *const names[ERR_CODES] = { "none",        "system",    "invalid",   "limit",
                                              "unreachable", "untrusted", "token",     "forbidden",
                                              "version",     "not-found", "missing",   "busy",
                                              "no-worker",   "fault",     "cancelled", "memory" };

static void compose(struct err *err, const char *cause, const char *format, va_list args)
{
    char text[sizeof err->text];
    vsnprintf(text, sizeof text, format, args);
    size_t n = strlen(text);
    snprintf(text + n, sizeof text - n, "%s%s", *cause ? ": " : "", cause);
    memcpy(err->text, text, sizeof text);
}

bool err_set(struct err *err, enum err_code code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err, "", format, args);
    va_end(args);
    err->code = code;
    return false;
}

bool err_errno(struct err *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err, strerror(errno), format, args);
    va_end(args);
    err->code = ERR_SYSTEM;
    return false;
}

bool err_wrap(struct err *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err, err->text, format, args);
    va_end(args);
    return false;
}

int err_report(const struct err *err)
{
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, err->text);
    return 1;
}

const char *err_code_name(enum err_code code)
{
    return names[code];
}

enum err_code err_code_named(const char *name)
{
    for (enum err_code code = ERR_SYSTEM; code < ERR_CODES; code++)
        if (text_is(name, names[code]))
            return code;
    return ERR_FAULT;
}
