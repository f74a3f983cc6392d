/* agent.h: the process that talks to the farm for all of a user's calls, so that the wrapper
 * starts fast and connections stay open. It runs no tool, and leaves when it has been idle. */
#pragma once
#include "ctl/upload.h"
#include "home/agent_link.h"

/* Starts the agent in the background. Returns once it listens, with the exit status. */
int agent_start(void);

/* One request of a wrapper's, as the handlers in agent_requests.c see it. */
struct agent_call {
    struct arena *arena;
    struct uploader uploader;
    struct wire in;
    struct buf *out;
    bool insist;
};
bool agent_handle(enum agent_request kind, struct agent_call *call, struct err *err);
