/* place.h: follows a job's paths as the kernel would if the order's root and mounts were the whole
 * file system. Only the warden changes a job's folders, one call at a time, so a place stays good
 * until its next change. Failures are minus an errno. */
#pragma once
#include "job.h"
#include <limits.h>

struct place {
    char path[PATH_MAX]; /* as the job names it, with no link but perhaps its last part */
    char real[PATH_MAX];
    const struct mount *mount; /* NULL in the root */
    bool is_nameless;          /* `real` is a link in /proc to a pipe or the like */
};

/* `path` is absolute, and its last part need not exist. `thread` is the one that asks. */
int place_find(const struct job *job, pid_t thread, const char *path, bool follow,
               struct place *place);
/* What the link at the place holds, as the job is to see it. */
int place_read_link(const struct job *job, pid_t thread, const struct place *place,
                    char target[PATH_MAX]);
/* The job's name for what a link in /proc leads to. */
int place_name_open_file(const struct job *job, const char *link, char path[PATH_MAX]);
/* Whether the job may change what is there, and whether it may make or remove it. */
bool place_is_writable(const struct job *job, const struct place *place);
bool place_is_replaceable(const struct job *job, const struct place *place);
