/* calls.h: the system calls that name something, and so are the warden's to answer. */
#pragma once
#include "base/arena.h"

enum deed {
    DEED_OPEN,
    DEED_CREATE,
    DEED_STAT,
    DEED_STAT_SYSTEM,
    DEED_ACCESS,
    DEED_READ_LINK,
    DEED_MAKE_DIR,
    DEED_MAKE_LINK,
    DEED_MAKE_PIPE,
    DEED_REMOVE,
    DEED_RENAME,
    DEED_HARD_LINK,
    DEED_SET_MODE,
    DEED_SET_TIMES,
    DEED_TRUNCATE,
    DEED_TELL_DIR,
    DEED_TELL_SYSTEM,
    DEED_TELL_PID,
    DEED_SIGNAL,
    DEED_ADJUST, /* changes how a process is run */
    DEED_SOCKET,
    DEED_BIND,
    DEED_CONNECT,
    DEEDS
};

struct call {
    int number; /* negative if this processor has no such call */
    enum deed deed;
    /* A letter for each argument: d a folder's descriptor, p a path, o an open file in place of
     * those two, i a process, f flags of the AT_ kind, and v any other value. */
    const char *arguments;
    int flags; /* that the call implies */
};

extern const struct call calls[];
extern const size_t call_count;
