/* Any bytes, as a smoke test's description and as a .npy file. */
#include "gpu/description.h"
#include "gpu/npy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA(arena);
    struct span bytes = { (const char *)data, size };
    enum { MOST_FILLED = 64 };
    struct err err;
    struct span elements;
    npy_read(bytes, &types[size % 12], size % 500, &elements, &err);
    for (int in_comments = 0; in_comments < 2; in_comments++) {
        struct description description = { "unit.cu", bytes, .in_comments = in_comments };
        if (!description_parse(&description, &arena, &err))
            continue;
        EACH (test, &description.tests)
            EACH (argument, &test->arguments)
                if (!argument->is_output)
                    series_fill(&argument->start, argument->type, MOST_FILLED,
                                NEW(&arena, double, MOST_FILLED));
    }
    return 0;
}
