/* agent_link.h: requests to the user's agent, which holds the connections to one farm.
 * A request has a socket of its own; closing it cancels the request. */
#pragma once
#include "base/wire.h"
#include "home/settings.h"
#include <sys/un.h>

/* A request is its kind, whether to try a farm that is known to be down, and these fields.
 * A reply is an error, whether the user has yet to hear of it, and the fields after the arrow.
 * Before it may come frames that start with ERR_CODES and hold a program's two streams.
 * Blobs from the farm are put in the user's cache. */
enum agent_request {
    AGENT_FIND_RECORDS, /* key, known records -> may publish, records */
    AGENT_FETCH,        /* blobs -> */
    /* job, blobs to send first, then each other file's digest and path
     * -> outcome, then perhaps: ms until the job itself was sent, bytes sent and received */
    AGENT_RUN_JOB,
    AGENT_ADD_RECORD, /* key, record, blobs to send first -> */
    AGENT_LIST_GPUS,  /* -> each kind of GPU, the newest last */
    AGENT_REQUESTS
};
#define AGENT_DIR_PREFIX "agent-"

/* There is an agent for each farm, proxy, release, host and view of the file system. */
const char *agent_dir(const struct settings *settings, struct arena *arena, const char *join_text);
/* Goes through the open directory, since a socket's path has room for only 107 bytes. */
struct sockaddr_un agent_address(int dir_fd);
bool agent_peer_is_owner(int socket);

struct agent_link {
    const char *dir;
    bool insist;
    bool is_news; /* of the last failure */
};
/* Starts the agent if need be. Gives the socket, or -1. */
int agent_send(const struct agent_link *link, enum agent_request kind, struct span fields,
               struct err *err);
bool agent_receive(struct agent_link *link, int socket, struct arena *arena, struct wire *reply,
                   struct err *err);
/* Both, and once more if the agent was just leaving. */
bool agent_ask(struct agent_link *link, enum agent_request kind, struct span fields,
               struct arena *arena, struct wire *reply, struct err *err);
