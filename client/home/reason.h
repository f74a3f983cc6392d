/* reason.h: every way in which work stays on this machine (docs/compatibility.md). */
#pragma once

/* These numbers index stored counters: append only. */
enum reason {
    REASON_NONE,
    REASON_LINK_ONLY,
    REASON_NO_CUDA_INPUT,
    REASON_QUERY,
    REASON_PREPROCESS_ONLY,
    REASON_UNSUPPORTED_OPTION,
    REASON_REFUSED_BY_NVCC,
    REASON_UNKNOWN_PLAN,
    REASON_SPECIAL_FILE,
    REASON_LOCAL_FAULT,
    REASON_NO_FARM,
    REASON_FARM_DOWN,
    REASON_FARM_REFUSED,
    REASON_FARM_BUSY,
    REASON_NO_WORKER,
    REASON_FARM_FAULT,
    REASON_PREPROCESSOR_ERROR,
    REASON_HOST_FLAG,
    REASON_UNNAMED_FILE,
    REASON_OPAQUE_TOOL,
    REASON_LOCALE,
    REASONS
};

struct reason_info {
    const char *name, *sentence;
};
extern const struct reason_info reason_table[REASONS];
