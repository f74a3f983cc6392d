#include "plan/plan.h"
#include "base/env.h"
#include "plan/shell.h"

#define COMMAND "#$ "
#define DEPENDENCIES "-- Filter Dependencies -- > "
#define TEMPORARY "tmpxft_"

struct parser {
    struct plan *plan;
    struct arena *arena;
    struct map files;     /* the latest version, by the name in the plan */
    struct map by_base;   /* the same, by that name's last part */
    struct map name_uses; /* how many numbered files have each --keep name */
    struct strs planned;  /* the current line's words, with nvcc's temporary names */
    const char *host_compiler;
    struct file_uses passes; /* preprocessed since the last dependency file */
};

/* Finds "tmpxft_PID_COUNT-N_", the part of a temporary name that --keep leaves out. */
static struct span find_tag(const char *text)
{
    for (const char *at = text; (at = strstr(at, TEMPORARY)); at++) {
        const char *number = at + strlen(TEMPORARY);
        number += strspn(number, "0123456789abcdef_");
        size_t digits = *number == '-' ? strspn(number + 1, "0123456789") : 0;
        if (digits && number[digits + 1] == '_')
            return (struct span){ at, (size_t)(number + digits + 2 - at) };
    }
    return (struct span){ 0 };
}

const char *plan_folder(const struct plan *plan, struct arena *arena, size_t folder)
{
    return arena_printf(arena, "%s/%zu/", plan->scratch, folder);
}

static const char *rename_temporaries(const struct plan *plan, struct arena *arena,
                                      const char *text, bool in_folders)
{
    BUF(out);
    size_t dir = strlen(plan->scratch) + 1;
    for (struct span tag; (tag = find_tag(text)).n; text = tag.at + tag.n) {
        size_t before = (size_t)(tag.at - text);
        bool has_dir = before >= dir && text_starts(tag.at - dir, plan->scratch);
        buf_add(&out, text, before - (has_dir ? dir : 0));
        if (has_dir && in_folders)
            buf_add_text(&out, map_get(&plan->folders, tag) ?: plan_folder(plan, arena, 0));
    }
    buf_add_text(&out, text);
    return arena_strdup(arena, out.at);
}

const char *plan_line(const struct plan *plan, struct arena *arena, const struct step *step,
                      bool in_folders)
{
    return rename_temporaries(plan, arena, step->line, in_folders);
}

struct strs plan_temporary_names(struct arena *arena, const struct step *step)
{
    struct strs words = { 0 }, names = { 0 };
    shell_split(arena, step->line, &names, &words);
    EACH (word, &words) {
        struct span tag = find_tag(*word);
        if (tag.n)
            strs_add(arena, &names,
                     arena_copy(arena, tag.at + tag.n, strcspn(tag.at + tag.n, "\"")));
    }
    return names;
}

/* Two inputs with one base name have the same --keep names, so the second gets the next folder. */
static void assign_folder(struct parser *parser, const char *word)
{
    struct plan *plan = parser->plan;
    struct span tag = find_tag(word);
    if (!tag.n || map_get(&plan->folders, tag))
        return;
    struct span name = { tag.at + tag.n, strcspn(tag.at + tag.n, "\"") };
    size_t *uses = map_get(&parser->name_uses, name);
    if (!uses)
        map_put(parser->arena, &parser->name_uses, name, uses = NEW(parser->arena, size_t, 1));
    map_put(parser->arena, &plan->folders, tag, plan_folder(plan, parser->arena, (*uses)++));
    plan->folder_count = *uses > plan->folder_count ? *uses : plan->folder_count;
}

static struct plan_file *new_file(struct parser *parser, const char *planned, struct step *maker)
{
    struct plan_file *file = NEW(parser->arena, struct plan_file, 1);
    *file = (struct plan_file){ rename_temporaries(parser->plan, parser->arena, planned, false),
                                rename_temporaries(parser->plan, parser->arena, planned, true),
                                find_tag(planned).n > 0, maker };
    map_put(parser->arena, &parser->files, span_of(planned), file);
    map_put(parser->arena, &parser->by_base, span_of(path_base(planned)), file);
    return file;
}

static void add_input(struct parser *parser, struct step *step, struct file_use use)
{
    if (!use.word)
        EACH (other, &step->inputs)
            if (other->file == use.file)
                return;
    *LIST_ADD(parser->arena, &step->inputs) = use;
    /* Of a tool's outputs, C text is what holds the #include. */
    const char *name = use.file->name;
    if (!use.file->maker || !(text_ends(name, ".cpp") || text_ends(name, ".c")))
        return;
    EACH (included, &use.file->maker->included) {
        struct plan_file *file = map_get(&parser->by_base, span_of(*included));
        if (file)
            add_input(parser, step, (struct file_use){ .file = file, .role = ROLE_INCLUDED });
    }
}

static void use_file(struct parser *parser, struct step *step, enum role role, size_t word,
                     size_t offset)
{
    const char *planned = parser->planned.at[word] + offset;
    struct file_use use = { map_get(&parser->files, span_of(planned)), role, word, offset };
    if (role == ROLE_INCLUDED) {
        strs_add(parser->arena, &step->included, planned);
    } else if (role == ROLE_INPUT ||
               (role == ROLE_MODULE_ID && !strs_has(&step->words, GENERATE_MODULE_ID))) {
        use.file = use.file ? use.file : new_file(parser, planned, NULL);
        add_input(parser, step, use);
    } else if (role != ROLE_TEXT) {
        use.file = new_file(parser, planned, step);
        *LIST_ADD(parser->arena, &step->outputs) = use;
    }
}

static const struct tool_option *find_option(enum tool tool, const char *word)
{
    for (const struct tool_option *option = tool_table[tool].options; option->name; option++)
        if (option->after ? text_starts(word, option->name) && strstr(word, option->after)
                          : text_is(word, option->name))
            return option;
    return NULL;
}

static bool read_files(struct parser *parser, struct step *step, struct err *err)
{
    for (size_t i = 1; i < parser->planned.n; i++) {
        const char *word = parser->planned.at[i];
        const struct tool_option *option = find_option(step->tool, word);
        const struct plan_file *known = map_get(&parser->files, span_of(word));
        if (option && option->after)
            use_file(parser, step, option->role, i,
                     (size_t)(strstr(word, option->after) - word) + strlen(option->after));
        else if (option && i + 1 < parser->planned.n)
            use_file(parser, step, option->role, ++i, 0);
        else if ((known && known->maker) ||
                 (step->tool == TOOL_PTXAS && *word != '-' && text_ends(word, ".ptx")))
            use_file(parser, step, ROLE_INPUT, i, 0);
        else if (find_tag(word).n)
            return err_set(err, ERR_INVALID, "it is not known what %s does with '%s'",
                           tool_name(step->tool), step->words.at[i]);
        else
            strs_add(parser->arena, &step->loose_words, word);
    }
    return true;
}

/* A local command needs no table: it gets each earlier file that it mentions. */
static void read_mentions(struct parser *parser, struct step *step)
{
    for (size_t i = 1; i < parser->planned.n; i++) {
        const char *word = parser->planned.at[i], *quote = strchr(word, '"'),
                   *equals = strrchr(word, '=');
        struct span name =
            quote ? (struct span){ quote + 1, strcspn(quote + 1, "\"") } : span_of(word);
        struct plan_file *file = map_get(&parser->files, name);
        if (!file && equals)
            file = map_get(&parser->files, span_of(equals + 1));
        if (text_is(parser->planned.at[i - 1], "-o"))
            use_file(parser, step, ROLE_OUTPUT, i, 0);
        else if (file)
            add_input(parser, step, (struct file_use){ .file = file, .role = ROLE_INPUT });
    }
}

/* nvcc ends a host compiler's command with INPUT -o OUTPUT. */
static void classify_host_command(struct parser *parser, struct step *step)
{
    const struct strs *words = &parser->planned;
    const char *input = words->at[words->n - 3];
    const struct plan_file *file = map_get(&parser->files, span_of(input));
    if (file && file->maker && file->maker->tool == TOOL_CUDAFE) {
        step->kind = STEP_STAGE;
        step->tool = TOOL_HOST;
    } else if (strs_has(words, "-E") && !(file && file->maker)) {
        step->kind = STEP_PREPROCESS;
        step->operand = input;
    }
}

static bool classify(struct parser *parser, struct step *step)
{
    const struct strs *words = &parser->planned;
    const char *program = path_base(words->at[0]);
    step->kind = STEP_LOCAL;
    for (enum tool tool = 0; tool < TOOLS; tool++)
        if (text_is(program, tool_table[tool].program)) {
            /* The fatbinary of a device link is part of that link. */
            if (!strs_has(words, "-link")) {
                step->kind = STEP_STAGE;
                step->tool = tool;
            }
            return true;
        }
    bool compiles = words->n > 4 && text_is(words->at[words->n - 2], "-o") &&
                    strs_has(words, "-x") && (strs_has(words, "-E") || strs_has(words, "-c"));
    if (compiles && !parser->host_compiler)
        parser->host_compiler = words->at[0];
    if (compiles && text_is(words->at[0], parser->host_compiler)) {
        classify_host_command(parser, step);
        return true;
    }
    return text_is(program, "nvlink") || strs_has(words, "-Wl,--start-group") ||
           (words->n > 2 && text_is(words->at[1], "cr")) ||
           strstr(words->at[0], "-print-prog-name=ar");
}

static bool read_command(struct parser *parser, struct step *step, struct err *err)
{
    parser->planned = (struct strs){ 0 };
    step->is_exact =
        shell_split(parser->arena, step->line, &parser->plan->variables, &parser->planned);
    EACH (word, &parser->planned) {
        assign_folder(parser, *word);
        strs_add(parser->arena, &step->words,
                 rename_temporaries(parser->plan, parser->arena, *word, false));
    }
    if (!parser->planned.n || !classify(parser, step))
        return err_set(err, ERR_INVALID, "'%s' is no tool that rnvcc knows",
                       step->words.n ? step->words.at[0] : "");
    if (step->kind == STEP_LOCAL) {
        read_mentions(parser, step);
        return true;
    }
    if (!step->is_exact)
        return err_set(err, ERR_INVALID, "a command for %s needs a shell", step->words.at[0]);
    if (!read_files(parser, step, err))
        return false;
    if (step->kind != STEP_PREPROCESS)
        return true;
    if (step->outputs.n != 1 || step->inputs.n)
        return err_set(err, ERR_INVALID,
                       "a preprocessor pass has files that rnvcc does not expect");
    *LIST_ADD(parser->arena, &parser->passes) = step->outputs.at[0];
    return true;
}

static bool read_dependencies(struct parser *parser, struct step *step, struct err *err)
{
    step->kind = STEP_DEPENDENCIES;
    step->inputs = parser->passes;
    parser->passes = (struct file_uses){ 0 };
    LIST_ADD(parser->arena, &step->outputs)->file =
        new_file(parser, step->line + strlen(DEPENDENCIES), step);
    return step->inputs.n ||
           err_set(err, ERR_INVALID, "a dependency file has no preprocessor pass");
}

static bool is_setting(const char *line)
{
    size_t n = strspn(line, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
    return n && line[n] == '=';
}

static bool read_line(struct parser *parser, struct step *step, struct span line, struct err *err)
{
    struct arena *arena = parser->arena;
    if (!span_starts(line, COMMAND)) {
        step->line = span_copy(arena, line).at;
        return true;
    }
    step->line = arena_copy(arena, line.at + strlen(COMMAND),
                            line.n - strlen(COMMAND) - span_ends(line, "\n"));
    if (is_setting(step->line)) {
        step->kind = STEP_SETTING;
        env_set(arena, &parser->plan->variables, env_name(arena, step->line),
                strchr(step->line, '=') + 1);
    } else if (text_starts(step->line, "rm ")) {
        step->kind = STEP_REMOVE;
        step->operand = find_tag(step->line).n ? NULL : step->line + strlen("rm ");
    } else {
        return text_starts(step->line, DEPENDENCIES) ? read_dependencies(parser, step, err)
                                                     : read_command(parser, step, err);
    }
    return true;
}

bool plan_parse(struct plan *plan, struct arena *arena, struct span text, const char *scratch,
                struct err *err)
{
    struct parser parser = { .plan = plan, .arena = arena };
    bool has_stage = false;
    *plan = (struct plan){ .scratch = scratch };
    for (struct span line; span_next_line(&text, &line);) {
        struct step *step = NEW(arena, struct step, 1);
        step->index = plan->steps.n;
        *LIST_ADD(arena, &plan->steps) = step;
        if (!read_line(&parser, step, line, err))
            return false;
        has_stage |= step->kind == STEP_STAGE;
    }
    return has_stage || err_set(err, ERR_NOT_FOUND, "the plan compiles nothing");
}

const struct file_use *file_uses_find(const struct file_uses *uses, enum role role)
{
    EACH (use, uses)
        if (use->role == role)
            return use;
    return NULL;
}
