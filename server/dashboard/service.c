#include "api.h"

static const struct route routes[] = { { 0 } };

const struct service dashboard_service = { routes };
