#include "setup/manual/topic.h"
#include "base/file.h"
#include "base/proc.h"
#include "home/commands.h"
#include "home/settings.h"
#include <ctype.h>

#define CHOICE_LETTERS "abcdefghijklmnopqrstuvwxyz-|"

/* The lower-case words, between bars, that the usage has right after `lead`. */
static struct strs choices_after(struct arena *arena, const char *usage, const char *lead)
{
    struct strs choices = { 0 };
    lead = arena_printf(arena, "%s ", lead);
    for (const char *at = usage; (at = strstr(at, lead));) {
        at += strlen(lead);
        struct strs words =
            strs_split(arena, arena_copy(arena, at, strspn(at, CHOICE_LETTERS)), '|');
        EACH (word, &words)
            if (**word && **word != '-' && !strs_has(&choices, *word))
                strs_add(arena, &choices, *word);
    }
    return choices;
}

static const char *first_sentence(struct arena *arena, const char *about)
{
    size_t n = 0;
    while (about[n] && !(strchr(".:", about[n]) && strchr(" \n", about[n + 1])))
        n++;
    struct strs lines = strs_split(arena, arena_copy(arena, about, n), '\n');
    char *sentence = strs_join(arena, &lines, " ");
    *sentence = (char)tolower((unsigned char)*sentence);
    return sentence;
}

static bool load(struct topic *topic, struct arena *arena, const char *dir, struct err *err)
{
    CAPTURE(capture);
    struct strs argv = strs_split(arena, topic->words, ' ');
    argv.at[0] = path_join(arena, dir, argv.at[0]);
    strs_add(arena, &argv, OPTIONS_TABLE_FLAG);
    if (!proc_capture(&(struct proc){ .argv = argv.at }, &capture, err))
        return false;
    if (capture.status)
        return err_set(err, ERR_INVALID, "'%s' does not describe itself: %s", topic->words,
                       buf_span(&capture.errors).at);
    if (!options_read_table(buf_span(&capture.out), arena, &topic->spec, &topic->options, err))
        return err_wrap(err, "%s", topic->words);
    topic->summary = topic->summary ?: first_sentence(arena, topic->spec.about);
    struct strs names = choices_after(arena, topic->spec.usage, topic->words);
    EACH (name, &names) {
        struct topic *child = LIST_ADD(arena, &topic->children);
        child->words = arena_printf(arena, "%s %s", topic->words, *name);
        if (!load(child, arena, dir, err))
            return false;
    }
    return true;
}

/* rnvcc leaves every option to nvcc, so it has no table of its own to ask for. */
static bool load_wrapper(struct topic *topic, struct arena *arena, const char *dir, struct err *err)
{
#define COMMAND_TOPIC(name, summary) { "rnvcc " #name, summary },
    static const struct topic commands[] = { COMMANDS(COMMAND_TOPIC) };
    topic->summary = "nvcc, with the work done on a farm";
    topic->spec = (struct command_spec){
        "rnvcc [/path/to/nvcc] NVCC-ARGUMENTS\nrnvcc COMMAND [--help]",
        "Takes nvcc's arguments and writes the bytes that nvcc would have written. It preprocesses "
        "on this machine, runs nvcc's other stages on a farm's workers, and never runs the same "
        "stage twice. A call that it does not fully understand goes to the real nvcc, and if the "
        "farm fails, the compile finishes here.",
        NULL, OPERANDS_ANY
    };
    for (size_t i = 0; i < COUNT(commands); i++) {
        struct topic *child = LIST_ADD(arena, &topic->children);
        *child = commands[i];
        if (!load(child, arena, dir, err))
            return false;
        for (enum setting key = 0; text_is(topic_name(child), "config") && key < SETTINGS; key++)
            strs_add(arena, &child->operand_choices, setting_table[key].key);
    }
    return true;
}

bool topic_load(struct topic *topic, struct arena *arena, const char *dir, const char *program,
                struct err *err)
{
    *topic = (struct topic){ program };
    return (text_is(program, "rnvcc") ? load_wrapper : load)(topic, arena, dir, err);
}

const char *topic_name(const struct topic *topic)
{
    const char *space = strrchr(topic->words, ' ');
    return space ? space + 1 : topic->words;
}

bool topic_takes_files(const struct topic *topic)
{
    const char *usage = topic->spec.usage;
    return topic->spec.operands != OPERANDS_NONE &&
           (topic->operand_choices.n || strstr(usage, "FILE") || strstr(usage, "DIR") ||
            strstr(usage, "NVCC-"));
}

struct value topic_value(const struct topic *topic, const struct option_spec *option,
                         struct arena *arena)
{
    struct strs choices = choices_after(arena, topic->spec.usage, option->name);
    if (choices.n > 1)
        return (struct value){ VALUE_CHOICE, strs_join(arena, &choices, " ") };
    if (text_is(option->value_name, "DIR"))
        return (struct value){ VALUE_DIR };
    bool is_file = text_matches(option->value_name, STRS("FILE*", "PATH", "PROGRAM"));
    return (struct value){ is_file ? VALUE_FILE : VALUE_OTHER };
}
