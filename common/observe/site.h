/* site.h: this machine's files as one call sees them: from its directory, under its base
 * directory, and with their digests remembered between calls. Safe to share between threads. */
#pragma once
#include "base/digest.h"
#include <sys/stat.h>

/* What a base directory is called in every key and output. */
#define SITE_SHARED_BASE "/rnvcc-base"

struct site {
    const char *dir;
    struct strs bases; /* the base directory as given and with links resolved; empty if none */
    int memo;
};

/* `base_dir` may be NULL. Digests are remembered in `cache_dir`, if it can be written. */
bool site_init(struct site *site, struct arena *arena, const char *cache_dir, const char *base_dir);
/* Replaces each mention of the base directory by the shared name. */
const char *site_share(const struct site *site, struct arena *arena, const char *text);
/* The reverse. */
struct span site_localise(const struct site *site, struct arena *arena, struct span text);

/* Changes whenever the file does. 0 if the file is so new that a change might not show. */
uint64_t site_stamp(const struct stat *status);
/* `status` is the file's, from just before. */
bool site_digest(const struct site *site, const char *path, const struct stat *status,
                 struct digest *digest);
/* Whether the file's last change certainly came before a time from clock_next_file_tick. */
bool site_changed_before(const struct stat *status, int64_t time_ns);
