/* depfile.h: the files behind preprocessed text, and the make rules that nvcc writes from them. */
#pragma once
#include "plan/args.h"

/* A file that a line marker names. */
struct marked_file {
    const char *spelling; /* as in the marker, escapes and all */
    bool is_entered;      /* it was read, not just named by #line */
    bool is_system;
};
struct marked_files LIST_OF(struct marked_file);

/* Moves `rest` past the next line marker, and gives the text between its quotes. */
bool marker_next(struct span *rest, struct span *spelling);
/* Adds each file in order of first appearance. */
void markers_list(struct span text, struct arena *arena, struct marked_files *files);
const char *marked_file_path(const struct marked_file *file, struct arena *arena);

/* `files` holds the lists of all passes, in nvcc's order. */
void depfile_write(const struct args *args, const char *source, const struct marked_files *files,
                   struct buf *out);
