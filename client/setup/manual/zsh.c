#include "setup/manual/topic.h"
#include <stdio.h>

/* For a place inside single quotes, in a specification where `special` have a meaning. */
static void put(const char *text, const char *special)
{
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr(special, *text) ? "\\" : "", *text == '\n' ? ' ' : *text);
    }
}

static void put_function_name(const struct topic *topic)
{
    putchar('_');
    for (const char *at = topic->words; *at; at++)
        putchar(*at == ' ' ? '_' : *at);
}

static void put_option(const struct topic *topic, const struct option_spec *option)
{
    static const char *const actions[] = {
        [VALUE_OTHER] = " ", [VALUE_FILE] = "_files", [VALUE_DIR] = "_files -/"
    };
    ARENA(arena);
    printf(" \\\n    '*%s%s[", option->name, option->value_name ? "=" : "");
    put(option->help, "\\[]");
    putchar(']');
    if (option->value_name) {
        struct value value = topic_value(topic, option, &arena);
        putchar(':');
        put(option->value_name, "\\:");
        if (value.kind == VALUE_CHOICE)
            printf(":(%s)", value.choices);
        else
            printf(":%s", actions[value.kind]);
    }
    putchar('\'');
}

static void put_dispatch(const struct topic *topic)
{
    puts("  local -a subcommands=(");
    EACH (child, &topic->children) {
        printf("    '%s:", topic_name(child));
        put(child->summary, "\\");
        puts("'");
    }
    printf("  )\n"
           "  if ((CURRENT == 2)); then\n"
           "    _describe command subcommands && return\n"
           "  elif ((${subcommands[(I)${(b)words[2]}:*]})); then\n"
           "    local name=$words[2]\n"
           "    shift words\n"
           "    ((CURRENT--))\n"
           "    ");
    put_function_name(topic);
    puts("_$name\n"
         "    return\n"
         "  fi");
}

static void put_function(const struct topic *topic)
{
    ARENA(arena);
    put_function_name(topic);
    puts("() {");
    if (topic->children.n)
        put_dispatch(topic);
    printf("  _arguments '--help[show the usage]'");
    EACH (option, &topic->options)
        put_option(topic, option);
    if (topic->operand_choices.n)
        printf(" \\\n    '1:name:(%s)'", strs_join(&arena, &topic->operand_choices, " "));
    if (topic->spec.operands != OPERANDS_NONE)
        printf(" \\\n    '*:operand:%s'", topic_takes_files(topic) ? "_files" : "()");
    puts("\n}\n");
    EACH (child, &topic->children)
        put_function(child);
}

void print_zsh(const struct topic *program)
{
    printf("#compdef %s\n\n", program->words);
    put_function(program);
    printf("_%s \"$@\"\n", program->words);
}
