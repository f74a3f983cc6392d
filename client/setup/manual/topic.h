/* topic.h: a command with its options and subcommands, as the built program describes it. */
#pragma once
#include "base/options.h"

struct topic {
    const char *words;   /* such as "rnvcc-server token create" */
    const char *summary; /* one line */
    struct command_spec spec;
    struct option_list options;
    struct strs operand_choices; /* for its first operand; may be empty */
    struct LIST_OF(struct topic) children;
};

/* Runs the program in `dir` for its table of options, and for those of its subcommands. */
bool topic_load(struct topic *topic, struct arena *arena, const char *dir, const char *program,
                struct err *err);
const char *topic_name(const struct topic *topic);
bool topic_takes_files(const struct topic *topic);

/* What may follow an option. */
struct value {
    enum { VALUE_OTHER, VALUE_FILE, VALUE_DIR, VALUE_CHOICE } kind;
    const char *choices; /* between spaces */
};
struct value topic_value(const struct topic *topic, const struct option_spec *option,
                         struct arena *arena);

/* Each prints one file. The man page lacks its last sections, which are written by hand. */
void print_man(const struct topic *program);
void print_bash(const struct topic *program);
void print_zsh(const struct topic *program);
