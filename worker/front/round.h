/* round.h: runs the rnvcc commands that carry out an order, as far as the answers reach. */
#pragma once
#include "relay.h"

/* Fills in the verdict, but for its questions, which the relay has. */
bool round_run(const struct front_order *order, struct relay *relay, struct arena *arena,
               struct front_verdict *verdict, struct err *err);
