/* long_messages.h: what a tool prints goes through the store if it is long, since every server
 * hears every event, and Redis drops a listener that falls far behind. */
#pragma once
#include "graph/runner.h"

bool long_messages_set_down(struct event *event, const struct store *store, struct err *err);
bool long_messages_pick_up(struct event *event, const struct store *store, struct arena *arena,
                           struct err *err);
