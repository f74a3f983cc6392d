/* options.h: command lines, described once for parsing, --help, the man pages and completion.
 * A usage line that goes on with lower-case words, as in "token create|list", names subcommands,
 * and one with "--role a|b" names an option's choices. */
#pragma once
#include "base/err.h"
#include "base/text.h"

/* Exactly one of the targets is set. */
struct option_spec {
    const char *name, *value_name, *help;
    bool *flag;
    const char **text;
    uint64_t *number; /* may end in K, M, G or T */
    struct strs *list;
};

struct command_spec {
    const char *usage, *about;
    const struct option_spec *options; /* ends with a zeroed one; may be NULL */
    /* What becomes of words that are no option of ours. */
    enum {
        OPERANDS_NONE,
        OPERANDS_NAMES,  /* kept, unless they start with '-' */
        OPERANDS_ANY,    /* all kept: they are nvcc's */
        OPERANDS_COMMAND /* the first name ends our options */
    } operands;
};

/* `argv` holds the words after the command's name. --help and usage errors end the process. */
struct strs options_parse(struct arena *arena, const struct command_spec *command, char **argv);
PRINTF_LIKE(2)
_Noreturn void options_refuse(const struct command_spec *command, const char *format, ...);

/* Like --help, but for the program that writes the man pages, which reads it back with this. */
#define OPTIONS_TABLE_FLAG "--help=table"
struct option_list LIST_OF(struct option_spec);
bool options_read_table(struct span table, struct arena *arena, struct command_spec *command,
                        struct option_list *options, struct err *err);
