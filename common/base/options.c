#include "base/options.h"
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
