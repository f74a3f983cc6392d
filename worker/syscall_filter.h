/* syscall_filter.h: the system calls that a job may make, as a seccomp program.
 * One that is not listed fails as if the kernel lacked it. */
#pragma once
#include "base/err.h"
#include "base/text.h"

enum filter_use {
    FILTER_IN_NAMESPACES, /* a compile under bubblewrap */
    FILTER_WARDED,        /* a compile under rnvcc-warden */
    FILTER_WARDED_GPU,
    FILTER_USES
};

bool syscall_filter_make(enum filter_use use, struct arena *arena, struct span *program,
                         struct err *err);
