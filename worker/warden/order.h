/* order.h: what a worker tells rnvcc-warden: the job to run, and the files that it is to see. */
#pragma once
#include "base/wire.h"

#define SANDBOX_HOST_NAME "rnvcc"

enum mount_kind {
    MOUNT_READ,      /* a file or folder of the worker's */
    MOUNT_DEVICE,    /* a device file, which can be written too */
    MOUNT_PROCESSES, /* /proc, with the job's own processes */
    MOUNT_SCRATCH,   /* an empty folder that can be written */
    MOUNT_KINDS
};

struct mount {
    enum mount_kind kind;
    const char *source; /* with no link in it; NULL for the last two kinds */
    const char *path;
};
struct mounts LIST_OF(struct mount);

struct order {
    uint64_t worker;       /* its process id */
    uint64_t landlock_abi; /* the kernel's */
    struct span filter;    /* a BPF program */
    const char *loader, *root, *dir;
    struct strs writable; /* folders in the root, as the job names them */
    struct mounts mounts; /* none is MOUNT_SCRATCH */
    struct strs argv, env;
};

void order_encode(const struct order *order, struct buf *out);
/* Borrows `bytes`. */
bool order_decode(struct span bytes, struct arena *arena, struct order *order, struct err *err);
