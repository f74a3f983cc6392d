#include "base/options.h"
#include "base/wire.h"
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static _Noreturn void print_help(const struct command_spec *command)
{
    printf("Usage: %s\n\n%s\n%s", command->usage, command->about, command->options ? "\n" : "");
    for (const struct option_spec *option = command->options; option && option->name; option++) {
        int width = printf("  %s %s", option->name, option->value_name ? option->value_name : "");
        printf("%*s%s\n", width < 26 ? 26 - width : 1, "", option->help);
    }
    exit(0);
}

static _Noreturn void print_table(const struct command_spec *command)
{
    struct buf out = { 0 };
    put_text(&out, command->usage);
    put_text(&out, command->about);
    put_number(&out, command->operands);
    for (const struct option_spec *option = command->options; option && option->name; option++) {
        put_text(&out, option->name);
        put_text(&out, option->value_name);
        put_text(&out, option->help);
    }
    fwrite(out.at, 1, out.n, stdout);
    buf_release(&out);
    exit(0);
}

bool options_read_table(struct span table, struct arena *arena, struct command_spec *command,
                        struct option_list *options, struct err *err)
{
    struct wire in = { span_copy(arena, table), false };
    command->usage = get_text(&in);
    command->about = get_text(&in);
    command->operands = get_below(&in, OPERANDS_COMMAND + 1);
    while (in.rest.n && !in.bad) {
        struct option_spec *option = LIST_ADD(arena, options);
        option->name = get_text(&in);
        const char *value_name = get_text(&in);
        option->value_name = *value_name ? value_name : NULL;
        option->help = get_text(&in);
    }
    command->options = options->at;
    return wire_end(&in, "the table of options", err);
}

void options_refuse(const struct command_spec *command, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, args);
    va_end(args);
    fprintf(stderr, "\nUsage: %s\n", command->usage);
    exit(2);
}

static const struct option_spec *find(const struct command_spec *command, const char *word)
{
    struct span name = { word, strcspn(word, "=") };
    for (const struct option_spec *option = command->options; option && option->name; option++)
        if (span_equal(name, span_of(option->name)))
            return option;
    return NULL;
}

/* Gives the number of words that it used. */
static int take(struct arena *arena, const struct command_spec *command,
                const struct option_spec *option, char **words)
{
    const char *joined = strchr(words[0], '='), *value = joined ? joined + 1 : words[1];
    if (option->flag) {
        if (joined)
            options_refuse(command, "%s takes no value", option->name);
        *option->flag = true;
        return 1;
    }
    if (!value)
        options_refuse(command, "%s needs a value", option->name);
    if (option->text)
        *option->text = value;
    else if (option->list)
        strs_add(arena, option->list, value);
    else if (!text_to_size(value, option->number))
        options_refuse(command, "%s needs a whole number, not '%s'", option->name, value);
    return joined ? 1 : 2;
}

struct strs options_parse(struct arena *arena, const struct command_spec *command, char **argv)
{
    struct strs operands = { 0 };
    while (*argv) {
        const struct option_spec *option = find(command, *argv);
        if (option) {
            argv += take(arena, command, option, argv);
            continue;
        }
        if (text_matches(*argv, STRS("--help", "-h")))
            print_help(command);
        if (text_is(*argv, OPTIONS_TABLE_FLAG))
            print_table(command);
        bool ends_options = text_is(*argv, "--");
        if (command->operands == OPERANDS_NONE ||
            (**argv == '-' && !ends_options && command->operands != OPERANDS_ANY))
            options_refuse(command, "unknown argument '%s'; --help lists the known ones", *argv);
        if (ends_options || command->operands == OPERANDS_COMMAND) {
            strs_add_all(arena, &operands, (const char *const *)argv + ends_options);
            break;
        }
        strs_add(arena, &operands, *argv++);
    }
    return operands;
}
