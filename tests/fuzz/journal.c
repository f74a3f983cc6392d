/* Any bytes, as the journal that `rnvcc trace` reads. */
#include "watch/trace_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA(arena);
    BUF(framed);
    struct span bytes = { (const char *)data, size };
    struct journal journal = { 0 };
    struct last_build build;
    struct err err;
    put_frame(&framed, bytes);
    journal_parse(bytes, &arena, &journal);
    journal_parse(buf_span(&framed), &arena, &journal);
    if (last_build_find(&build, &journal, 1000, 0, &arena))
        trace_file_write(&build, "/dev/null", &err);
    return 0;
}
