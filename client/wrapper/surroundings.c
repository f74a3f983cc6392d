#include "wrapper/surroundings.h"
#include "base/env.h"
#include "base/machine.h"
#include "wrapper/prepare.h"
#include "wrapper/trees.h"
#include <langinfo.h>
#include <locale.h>
#include <stdlib.h>

#define UTF8_LOCALE "/usr/lib/locale/C.utf8/LC_CTYPE"

/* Variables that NVIDIA's tools read only in a real compile, where no probe sees it. */
static const char *const late_variables[] = {
    "NVVMCCWIZ",          "LIBNVVM_DISABLE_CONCURRENT_API",
    "NV_NVVM_VERSION",    "NVVM_IR_VER_CHK",
    "CAN_FINALIZE_DEBUG", "SOURCE_DATE_EPOCH",
    "NVVMIR_LIBRARY_DIR"
};

static const char *codeset(void)
{
    static char name[32];
    locale_t locale = newlocale(LC_CTYPE_MASK, "", NULL);
    strncpy(name, locale ? nl_langinfo_l(CODESET, locale) : "", sizeof name - 1);
    if (locale)
        freelocale(locale);
    return name;
}

bool surroundings_can_match_locale(void)
{
    const char *language = env_value("LANGUAGE") ?: env_value("LC_ALL") ?: env_value("LC_MESSAGES") ?: env_value("LANG") ?: "C";
    return text_matches(language, STRS("C", "C.*", "POSIX", "en*")) &&
           (text_matches(codeset(), STRS("", "ANSI_X3.4-1968")) ||
            (text_is(codeset(), "UTF-8") && file_is_regular(UTF8_LOCALE)));
}

static void add_ptx_sources(struct arena *arena, const char *path, struct strs *sources)
{
    BUF(text);
    struct err ignored;
    file_read(path, &text, &ignored);
    for (struct span rest = buf_span(&text), line; span_next_line(&rest, &line);) {
        const char *quote =
            span_starts(span_trim(line), ".file") ? memchr(line.at, '"', line.n) : NULL;
        if (quote)
            strs_add(arena, sources, arena_copy(arena, quote + 1, strcspn(quote + 1, "\"\n")));
    }
}

/* The files that the step's input came from, by way of its first input at each step back. */
static struct strs sources_of(struct call *call, const struct step *step)
{
    struct strs sources = { 0 };
    const struct file_use *input;
    while ((input = file_uses_find(&step->inputs, ROLE_INPUT)) && input->file->maker)
        step = input->file->maker;
    if (input)
        add_ptx_sources(call->arena, input->file->path, &sources);
    EACH (file, &call->work[step->index].sources)
        strs_add(call->arena, &sources, marked_file_path(file, call->arena));
    return sources;
}

static bool records_times(const struct step *step)
{
    const struct file_use *input = file_uses_find(&step->inputs, ROLE_INPUT);
    const struct step *cicc = input ? input->file->maker : NULL;
    return step->tool == TOOL_PTXAS &&
           (!cicc || tool_flag(&step->words, tool_table[TOOL_PTXAS].records_times) ||
            tool_flag(&cicc->words, tool_table[TOOL_CICC].records_times));
}

static void add_sources(struct tree_builder *builder, const struct step *step)
{
    struct call *call = builder->call;
    bool with_text = tool_flag(&step->words, tool_table[step->tool].reads_sources);
    bool is_front_end = step->tool == TOOL_CUDAFE || step->tool == TOOL_CICC;
    bool needs_seed = is_front_end && call->seed && !prepare_tool_takes_seed(call, step);
    if (!with_text && !needs_seed && !records_times(step))
        return;
    struct strs sources = sources_of(call, step);
    if (with_text || !is_front_end)
        EACH (source, &sources)
            (with_text ? tree_add_contents : tree_add_placeholder)(builder, *source);
    /* With no seed to give, the source's time is what sets a module id apart. */
    if (needs_seed && sources.n)
        tree_add_invention(builder, sources.at[0], strtoull(call->seed, NULL, 10));
}

static void add_quoted(struct tree_builder *builder, const struct step *step, struct stage *stage)
{
    struct call *call = builder->call;
    struct strs sources = sources_of(call, step);
    const char *terminal = env_get(&stage->display_env, "TERM");
    EACH (source, &sources)
        if (span_contains(call->work[step->index].result.errors, *source))
            tree_add_contents(builder, *source);
    if (text_is(codeset(), "UTF-8")) {
        env_set(call->arena, &stage->display_env, "LC_CTYPE", "C.UTF-8");
        tree_add_contents(builder, UTF8_LOCALE);
    }
    /* clang asks the terminal database whether there are colours. */
    for (const char *const *dir = STRS("/lib", "/usr/share"); terminal && *terminal && *dir; dir++)
        tree_add_contents(builder, arena_printf(call->arena, "%s/terminfo/%c/%s", *dir, *terminal,
                                                path_base(terminal)));
}

static void add_tool(struct tree_builder *builder, const struct step *step, struct stage *stage)
{
    struct call *call = builder->call;
    const char *logical_dir = call_logical_dir(call),
               *libraries = env_get(&call->env, "NVVMIR_LIBRARY_DIR");
    tree_add_toolset(builder, call->work[step->index].toolset, &stage->env);
    for (size_t i = 0; step->tool != TOOL_HOST && i < COUNT(late_variables); i++) {
        const char *value = env_get(&call->env, late_variables[i]);
        facts_learn(&call->facts, FACT_VARIABLE, late_variables[i]);
        env_set(call->arena, &stage->env, late_variables[i], call_share(call, value));
    }
    if (step->tool == TOOL_CICC && libraries)
        tree_add_contents(builder, path_join(call->arena, libraries, "libdevice.10.bc"));
    if (logical_dir) {
        env_set(call->arena, &stage->env, "PWD", call_share(call, logical_dir));
        tree_add_dir(builder, logical_dir);
    }
    strs_sort(&stage->env);
}

bool surroundings_fill(struct call *call, const struct step *step, struct stage *stage,
                       struct err *err)
{
    struct tree_builder trees[STAGE_TREES] = { { .call = call },
                                               { .call = call },
                                               { .call = call } };
    bool shows_messages = call->work[step->index].shows_messages;
    stage->processor = machine_processor();
    stage->dir = call_share(call, call->site.dir);
    add_tool(&trees[TREE_TOOLS], step, stage);
    add_sources(&trees[TREE_SOURCES], step);
    if (tool_table[step->tool].has_colours && (step->tool != TOOL_HOST || shows_messages)) {
        stage->terminal = call->terminal;
        stage->display_env = call_display_env(call);
    }
    if (shows_messages)
        add_quoted(&trees[TREE_QUOTED], step, stage);
    for (size_t i = 0; i < STAGE_TREES; i++)
        if (!tree_finish(&trees[i], &stage->trees[i], err))
            return false;
    return true;
}
