/* sighting.h: the log that preload_client.c writes from inside a tool and observe.c reads.
 * It is a shared mapping, so that a sighting costs no system call. */
#pragma once
#include <stdint.h>
#include <sys/stat.h>

#define SIGHTING_LOG_VARIABLE "RNVCC_OBSERVE"
/* A directory whose files hide those at the same absolute paths. */
#define OVERLAY_VARIABLE "RNVCC_OVERLAY"
enum { SIGHTING_LOG_SIZE = 256 << 20 };

enum sighting_kind {
    SAW_NOTHING,
    SAW_READ,
    SAW_PRESENT,
    SAW_ABSENT,
    SAW_LISTING,
    SAW_PROCESS,
    SAW_LIBRARY,
    SAW_SEARCH, /* a program looked up in PATH */
    SAW_VARIABLE,
    SAW_WRITE,
    SAW_CLOCK,
    SAW_UNTRACEABLE
};

/* Each is followed by its subject, a NUL, and padding to a multiple of 8 bytes. */
struct sighting {
    uint32_t kind, size;
    uint64_t version;
};

struct sighting_log {
    _Atomic uint64_t used;
    char sightings[];
};

/* Differs if the file was replaced or changed. */
static inline uint64_t sighting_version(const struct stat *status)
{
    return status->st_ino * 0x9e3779b97f4a7c15U + (uint64_t)status->st_ctim.tv_sec * 1000000000U +
           (uint64_t)status->st_ctim.tv_nsec;
}
