/* loader.h: what the loader, the warden and the system-call filter agree on. */
#pragma once

/* Where a job finds the loader. */
#define LOADER_PATH "/.rnvcc/loader"

enum {
    /* The program that the loader is to run. It stays open, and stands for /proc/self/exe. */
    LOADER_PROGRAM_FD = 1023,
    /* A fifth argument that tells the loader's own sigaction for SIGSYS from a program's. */
    LOADER_MARK = 0x726e7663
};
