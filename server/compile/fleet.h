/* fleet.h: the toolkits and GPUs with which a team's workers take posted compiles. */
#pragma once
#include "api.h"

enum { LONGEST_TOOLKIT = 95 };

struct fleet {
    struct strs toolkits; /* traits, the newest last */
    struct strs gpus;     /* likewise */
};
struct fleet fleet_survey(const struct server *server, const char *team, struct arena *arena);

/* The newest toolkit whose version starts with `version`. Among equals, such as workers with other
 * system headers, `post` decides, so that load spreads and a repeated post finds its result. */
const char *fleet_choose(const struct fleet *fleet, const char *version, bool needs_sass,
                         const struct digest *post, struct arena *arena, struct err *err);
const char *fleet_version(struct arena *arena, const char *toolkit);
json_t *fleet_describe(const struct fleet *fleet);
