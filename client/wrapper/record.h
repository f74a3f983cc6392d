/* record.h: the result of a whole call, with the facts that it rests on.
 * While they hold, the call is answered without nvcc, the preprocessor or the network. */
#pragma once
#include "wrapper/call.h"

/* What is known of a call before anything runs. Calls that agree in it share a list of records. */
struct identity {
    struct strs parts; /* each a phrase, so that a difference can be put into words */
    struct digest key;
};
/* False if a source cannot be read. */
bool identity_init(struct identity *identity, const struct call *call);

/* Each gives false, having left no trace but a note of why, unless it has answered the call. */
bool record_replay_local(struct call *call, const struct identity *identity);
/* Asks the farm. The answer is read later, so that the plan can be made meanwhile. */
int record_ask_farm(struct call *call, const struct identity *identity);
bool record_replay_from_farm(struct call *call, const struct identity *identity, int socket);

/* After a success. With `share`, the farm gets the record too. */
void record_save(struct call *call, const struct identity *identity, bool share);
