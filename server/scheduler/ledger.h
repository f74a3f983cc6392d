/* ledger.h: how schedulers share their tasks, leases and members.
 * These are records in a ledger, and a scheduler holds a copy. It never edits that copy: it
 * proposes a change, the ledger accepts the change if the record is still at the version that the
 * change names, and every scheduler applies what was accepted, in the ledger's order.
 * A scheduler that shares no ledger accepts its own changes. */
#pragma once
#include "scheduler.h"

/* An encoded change starts with these, which is all that a ledger reads: a byte for its kind, 32
 * for the record's key, 8 each for the versions before and after, and a byte that is 1 if it has a
 * body. A version of zeros stands for no record. Kind 0 is no record's, and is always accepted. */

/* A record as a ledger keeps it: its last change, and its last change that had a body. */
struct kept_record {
    struct span last, with_body;
};
struct kept_records LIST_OF(struct kept_record);

/* From now on, changes go through a ledger, which is out of reach until ledger_load. */
void ledger_share(struct scheduler *scheduler, const struct digest *store);
/* Of the versions of the servers that have named another store: 0 if there are none, and another
 * number once one of them has renewed its record. */
uint64_t ledger_sum_of_other_stores(struct scheduler *scheduler);
/* Fails if this server would be one too many. */
bool ledger_has_room(struct scheduler *scheduler, struct err *err);
/* Replaces the copy. Changes that were proposed before are forgotten, and proposed again if they
 * are still needed. */
void ledger_load(struct scheduler *scheduler, const struct kept_records *records);
/* False if the change does not follow from the copy, which must then be loaded again. */
bool ledger_apply(struct scheduler *scheduler, struct span change);
/* Waits for changes and moves them into `frames`. False if the copy must be loaded again. */
bool ledger_take_proposals(struct scheduler *scheduler, struct buf *frames);
/* The ledger is out of reach, for this reason. */
void ledger_lose(struct scheduler *scheduler, const struct err *why);
/* Tells the others that this server is gone, so that they need not wait for its silence. */
void ledger_leave(struct scheduler *scheduler);
