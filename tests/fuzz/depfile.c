/* Any bytes, as preprocessed text, and as the text that the filters edit. */
#include "plan/depfile.h"
#include "graph/filter.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA(arena);
    struct span bytes = { (const char *)data, size };
    BUF(out);
    struct marked_files files = { 0 };
    markers_list(bytes, &arena, &files);
    EACH (file, &files)
        marked_file_path(file, &arena);
    depfile_write(&(struct args){ .dependencies.phony = true }, "unit.cu", &files, &out);
    filter_no_bodies(bytes, &out);
    filter_hollow(bytes, &out);
    filter_splice(bytes, bytes, &out);
    return 0;
}
