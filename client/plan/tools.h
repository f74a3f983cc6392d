/* tools.h: what each tool reads and writes, and the flags that change how it can be run. */
#pragma once
#include "graph/stage.h"

enum role {
    ROLE_INPUT,
    ROLE_OUTPUT,
    ROLE_RESULT,    /* an output whose name does not reach its bytes, debug information aside */
    ROLE_BYPRODUCT, /* an output that only --keep wants */
    ROLE_STUB,      /* an output that is complete well before the tool ends */
    ROLE_MODULE_ID, /* an output after GENERATE_MODULE_ID, and else an input */
    ROLE_INCLUDED,  /* the bare name of a file that the outputs #include */
    ROLE_TEXT,      /* looks like a file, but is never opened */
};
#define GENERATE_MODULE_ID "--gen_module_id_file"

struct tool_option {
    const char *name;
    enum role role;
    /* The file follows this text inside the word. NULL if it is the next word. */
    const char *after;
};

struct tool_info {
    const char *program; /* NULL for the host compiler, which has many names */
    const struct tool_option *options;
    /* With any of these flags (see text_matches): */
    const char *const *records_names; /* the output holds the names of the tool's files */
    const char *const *records_times; /* it holds the sources' sizes and times */
    const char *const *reads_sources; /* it holds their text */
    const char *const *stays_local;   /* the tool uses this machine, or files beside its output */
    const char *const *no_splice;     /* the assembly depends on the fatbin */
    bool has_colours;
};
extern const struct tool_info tool_table[TOOLS];

/* The first of `words` that matches one of `flags`, or NULL. */
const char *tool_flag(const struct strs *words, const char *const *flags);
