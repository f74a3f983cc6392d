/* Any bytes, as a posted JSON body, as a file's name, and as what a front stage hands back. */
#include "compile/posting.h"

static void check_names(struct posting *posting)
{
    EACH (file, &posting->files) {
        const char *path = arena_printf(posting->arena, "/%s/", file->name);
        if (strstr(path, "//") || strstr(path, "/../") || strstr(path, "/./"))
            __builtin_trap();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA(arena);
    BUF(encoded);
    struct span bytes = { (const char *)data, size };
    struct posting posting;
    struct front_order order;
    struct front_verdict verdict;
    struct err err;
    posting_init(&posting, &arena);
    posting_add(&posting, "file", span_copy(&arena, bytes).at, bytes, &err);
    if (posting_read_json(&posting, bytes, &err) && posting_finish(&posting, &err)) {
        front_order_encode(&posting.order, &encoded);
        if (!front_order_decode(buf_span(&encoded), &arena, &order, &err))
            __builtin_trap();
    }
    check_names(&posting);
    front_verdict_decode(bytes, &arena, &verdict, &err);
    return 0;
}
