/* request.h: one system call of a job's, which waits while the warden answers it. */
#pragma once
#include "calls.h"
#include "place.h"

struct request {
    const struct job *job;
    const struct call *call;
    uint64_t id;
    pid_t thread;
    int memory; /* the thread's; -1 until it is needed */

    /* The arguments, sorted by the call's letters. */
    struct named {
        int dir;
        uint64_t path; /* an address */
    } files[2];
    pid_t process;
    int flags;
    uint64_t values[3];
};

/* An answer is the call's result, minus an errno, or one of these. */
enum { ANSWER_SENT = INT_MIN, ANSWER_BY_KERNEL };
typedef long request_handler(struct request *request);

/* Answers the job's calls for as long as this process lives. */
_Noreturn void requests_serve(const struct job *job, request_handler *const handlers[DEEDS]);

/* These give 0, or minus an errno. */
int request_read(struct request *request, uint64_t address, void *into, size_t size);
int request_read_text(struct request *request, uint64_t address, char text[PATH_MAX]);
int request_write(struct request *request, uint64_t address, const void *bytes, size_t size);
/* The link in /proc to one of the thread's descriptors, or for AT_FDCWD to its folder. */
const char *request_link(const struct request *request, int fd, char link[PATH_MAX]);
/* Finds `path`, from the folder `dir` unless it is absolute. */
int request_find(struct request *request, int dir, const char *path, struct place *place);

/* Answers with a copy of the descriptor, or with errno if it is -1. */
long request_give(struct request *request, int fd, bool closes_on_exec);
/* For an answer that is found after the handler has returned ANSWER_SENT. */
void request_answer(const struct request *request, long answer);
/* The answer for a call of the warden's own that returned `result`. */
long answer_of(long result);
