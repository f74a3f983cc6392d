#include "setup/manual/topic.h"
#include <stdio.h>

static void put_subcommands(const struct topic *topic)
{
    EACH (child, &topic->children) {
        printf("    '%s') command+=\" $word\" ;;\n", child->words);
        put_subcommands(child);
    }
}

static void put_values(const struct topic *topic)
{
    ARENA(arena);
    EACH (option, &topic->options) {
        if (!option->value_name)
            continue;
        struct value value = topic_value(topic, option, &arena);
        printf("  '%s %s') ", topic->words, option->name);
        if (value.kind == VALUE_CHOICE)
            printf("names='%s' ", value.choices);
        else if (value.kind != VALUE_OTHER)
            printf("paths='%s' ", value.kind == VALUE_DIR ? "directory" : "file");
        puts(";;");
    }
    EACH (child, &topic->children)
        put_values(child);
}

static void put_words(const struct topic *topic)
{
    printf("    '%s') options='--help", topic->words);
    EACH (option, &topic->options)
        printf(" %s", option->name);
    printf("' names='");
    EACH (child, &topic->children)
        printf(" %s", topic_name(child));
    EACH (choice, &topic->operand_choices)
        printf(" %s", *choice);
    printf("'%s ;;\n", topic_takes_files(topic) ? " paths='file'" : "");
    EACH (child, &topic->children)
        put_words(child);
}

void print_bash(const struct topic *program)
{
    printf("# shellcheck shell=bash\n"
           "_%s() {\n"
           "  local command=%s typed=$2 before=$3 word operands=0 options='' names='' paths=''\n",
           program->words, program->words);
    puts("  # bash makes three words of --name=value.\n"
         "  [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}\n"
         "  for word in \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"; do\n"
         "    ((operands)) || case \"$command $word\" in");
    put_subcommands(program);
    puts("    *) operands=1 ;;\n"
         "    esac\n"
         "  done\n"
         "  case \"$command $before\" in");
    put_values(program);
    puts("  *)\n"
         "    case $command in");
    put_words(program);
    printf("    esac\n"
           "    ((operands)) && names=''\n"
           "    [[ $typed == -* || -z $names$paths ]] && names=$options paths=''\n"
           "    ;;\n"
           "  esac\n"
           "  mapfile -t COMPREPLY < <(compgen -W \"$names\" -- \"$typed\")\n"
           "  if [[ $paths ]] && ((!${#COMPREPLY[@]})); then\n"
           "    if [[ $paths == file ]]; then compopt -o default; else compopt -o dirnames; fi\n"
           "  fi\n"
           "}\n"
           "complete -F _%s %s\n",
           program->words, program->words);
}
