/* module_id.h: remembers the module id of each file for which cicc derives another than cudafe++.
 * Edits seldom change it, so the next compile guesses that one. */
#pragma once
#include "wrapper/execute.h"

/* A blob in the cache; unset if cicc should derive the id. */
struct digest module_id_recall(const struct call *call, const struct step *cicc);
void module_ids_remember(const struct call *call, const struct execution *execution);
