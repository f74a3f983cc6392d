#include "home/settings.h"
#include "setup/manual/topic.h"
#include <stdio.h>

/* Prints text so that roff takes none of it for a request, and options can be searched for. */
static void put(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (*at == '.' && (at == text || at[-1] == '\n'))
            fputs("\\&", stdout);
        if (*at == '-')
            fputs("\\-", stdout);
        else if (*at == '\'')
            fputs("\\(aq", stdout);
        else if (*at == '\\')
            fputs("\\e", stdout);
        else
            putchar(*at);
    }
}

static void put_between(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    put(text);
    fputs(after, stdout);
}

static void put_usage(const struct topic *topic)
{
    ARENA(arena);
    struct strs lines = strs_split(&arena, topic->spec.usage, '\n');
    EACH (line, &lines)
        put_between(line == lines.at ? "\\fB" : ".br\n\\fB", *line + strspn(*line, " "), "\\fR\n");
}

static void put_options(const struct topic *topic)
{
    EACH (option, &topic->options) {
        put_between(".TP\n\\fB", option->name, "\\fR");
        if (option->value_name)
            put_between(" \\fI", option->value_name, "\\fR");
        put_between("\n", option->help, "\n");
    }
}

static void put_commands(const struct topic *topic)
{
    EACH (command, &topic->children) {
        put_between(".SS ", command->words, "\n");
        put_usage(command);
        put_between(".PP\n", command->spec.about, "\n");
        put_options(command);
        put_commands(command);
    }
}

static void put_settings(void)
{
    puts(
        ".SH SETTINGS\nEach has a key for \\fBrnvcc config\\fR, and a variable that wins over it.");
    for (const struct setting_info *info = setting_table; info < setting_table + SETTINGS; info++) {
        printf(".TP\n\\fB%s\\fR, \\fB%s\\fR\n", info->key, info->variable);
        put_between("", info->meaning, ": ");
        put_between("", info->accepts, ".\n");
        if (*info->initial)
            put_between("The default is ", info->initial, ".\n");
    }
}

void print_man(const struct topic *program)
{
    put_between(".TH ", program->words, " 1 \"\" \"rnvcc " RNVCC_VERSION "\"\n.nh\n.ad l\n");
    put_between(".SH NAME\n", program->words, " \\- ");
    put_between("", program->summary, "\n.SH SYNOPSIS\n");
    put_usage(program);
    put_between(".SH DESCRIPTION\n", program->spec.about, "\n");
    if (program->options.n)
        puts(".SH OPTIONS\nA default is in parentheses. A SIZE may end in K, M, G or T.");
    put_options(program);
    if (program->children.n)
        puts(".SH COMMANDS");
    put_commands(program);
    if (text_is(program->words, "rnvcc"))
        put_settings();
}
