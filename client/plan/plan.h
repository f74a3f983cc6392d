/* plan.h: the commands that `nvcc --dryrun` prints, and the files that pass between them. */
#pragma once
#include "base/map.h"
#include "plan/tools.h"

/* One version of a file. A name that is written twice gives two. */
struct plan_file {
    const char *name; /* what `nvcc --keep` would call it */
    const char *path; /* where a command on this machine finds it */
    bool is_temporary;
    struct step *maker; /* NULL for a file of the user's */
};

/* A file in a command: the end of word `word`, from `offset` on. An included file has no word. */
struct file_use {
    struct plan_file *file;
    enum role role;
    size_t word, offset;
};
struct file_uses LIST_OF(struct file_use);

enum step_kind {
    STEP_MESSAGE, /* something that nvcc itself says */
    STEP_SETTING, /* a variable for the commands after it */
    STEP_REMOVE,
    STEP_PREPROCESS,
    STEP_DEPENDENCIES, /* nvcc writes make's rules from the passes before it */
    STEP_STAGE,
    STEP_LOCAL, /* linking, archiving and compiling what is not CUDA */
};

struct step {
    enum step_kind kind;
    enum tool tool;
    size_t index;
    const char *line;  /* as nvcc printed it */
    struct strs words; /* with the names that --keep gives */
    bool is_exact;     /* the words are all that a shell would make of the line */
    struct file_uses inputs, outputs;
    struct strs included, loose_words; /* loose words are those that no option explains */
    const char *operand; /* the source that it preprocesses, or the file that it removes */
};

struct plan {
    struct LIST_OF(struct step *) steps;
    struct strs variables; /* NAME=VALUE */
    const char *scratch;
    struct map folders; /* by nvcc's number for a temporary file */
    size_t folder_count;
};

/* `scratch` is the TMPDIR that nvcc had. Fails on any line that it cannot explain. */
bool plan_parse(struct plan *plan, struct arena *arena, struct span text, const char *scratch,
                struct err *err);
/* A step's line with the names that --keep gives. With `in_folders`, each file is at its `path`. */
const char *plan_line(const struct plan *plan, struct arena *arena, const struct step *step,
                      bool in_folders);
const char *plan_folder(const struct plan *plan, struct arena *arena, size_t folder);
/* The --keep names of the temporary files that a step mentions. */
struct strs plan_temporary_names(struct arena *arena, const struct step *step);
/* The first use with that role, or NULL. */
const struct file_use *file_uses_find(const struct file_uses *uses, enum role role);
