#include "api.h"

static const struct route routes[] = { { 0 } };

const struct service compile_service = { routes };
