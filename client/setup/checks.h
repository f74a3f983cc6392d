/* checks.h: what 'rnvcc doctor' looks at. A check reads only what those that it needs have found.
 */
#pragma once
#include "home/nvcc.h"
#include "net/farm.h"

enum check_id {
    CHECK_SETTINGS,
    CHECK_FOLDERS,
    CHECK_TOOLKIT,
    CHECK_HOST_COMPILER,
    CHECK_LOGIN,
    CHECK_NETWORK,
    CHECK_CERTIFICATE,
    CHECK_TOKEN,
    CHECK_CLOCK,
    CHECK_WORKERS,
    CHECK_PROBE,
    CHECKS
};

struct patient {
    const char *scratch;
    struct settings settings;
    struct nvcc nvcc;
    struct join join;
    json_t *status;     /* the farm's */
    struct err refusal; /* why there is no status */
    int64_t asked_ms;   /* when it came, since 1970 */
};

enum verdict { VERDICT_OK, VERDICT_WARNING, VERDICT_FAILED, VERDICT_SKIPPED, VERDICTS };

struct finding {
    struct patient *patient;
    struct arena arena;
    int64_t deadline_ms; /* for the programs that the check starts */
    enum verdict verdict;
    const char *detail, *fix;
};

struct check {
    const char *name;
    void (*run)(struct finding *finding);
    unsigned needs;       /* a bit for each check that must not have failed */
    const char *slow_fix; /* for when it does not end in time */
};
extern const struct check checks[CHECKS];
