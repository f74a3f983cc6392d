#include "plan/args.h"
#include "base/env.h"
#include "base/file.h"
#include "plan/shell.h"

enum { DEEPEST_OPTIONS_FILE = 15 };

enum meaning {
    PLAIN,
    QUERY,
    PREPROCESS_ONLY,
    UNSUPPORTED,
    VERBOSE,
    KEEP,
    SKIP_SYSTEM,
    PHONY,
    /* The rest take a value. */
    VALUE,
    UNSUPPORTED_VALUE,
    OUTPUT,
    OUTPUT_DIR,
    TARGET,
    LANGUAGE,
    ARCHITECTURE,
    THREADS,
    OPTIONS_FILE,
};

/* Each row has short and long names between spaces. Options that are not here are PLAIN: if one
 * has a value after all, that is at worst taken for an input. */
static const struct {
    enum meaning meaning;
    const char *names;
} options[] = {
    { QUERY, " -h --help -V --version -dryrun --dryrun -code-ls --list-gpu-code -arch-ls "
             "--list-gpu-arch " },
    { PREPROCESS_ONLY,
      " -E --preprocess -M --generate-dependencies -MM --generate-nonsystem-dependencies " },
    { UNSUPPORTED, " -run --run -clean --clean-targets -objtemp --objdir-as-tempdir " },
    { UNSUPPORTED_VALUE, " -time --time -fdevice-time-trace --fdevice-time-trace " },
    { VERBOSE, " -v --verbose " },
    { KEEP, " -keep --keep -save-temps --save-temps " },
    { SKIP_SYSTEM, " -MMD --generate-nonsystem-dependencies-with-compile " },
    { PHONY, " -MP --generate-dependency-targets " },
    { OUTPUT, " -o --output-file " },
    { OUTPUT_DIR, " -odir --output-directory " },
    { TARGET, " -MT --dependency-target-name " },
    { LANGUAGE, " -x --x " },
    { ARCHITECTURE, " -arch --gpu-architecture " },
    { THREADS, " -t --threads " },
    { OPTIONS_FILE, " -optf --options-file " },
    { UNSUPPORTED_VALUE, " -ddp --dependency-drive-prefix -dp --drive-prefix " },
    { VALUE, " -D --define-macro -U --undefine-macro -I --include-path -isystem --system-include"
             " -include --pre-include -l --library -L --library-path -MF --dependency-output"
             " -ccbin --compiler-bindir -keep-dir --keep-dir -Xcompiler --compiler-options"
             " -Xlinker --linker-options -Xarchive --archive-options -Xptxas --ptxas-options"
             " -Xnvlink --nvlink-options -Xcudafe --cudafe-options -Xcicc --cicc-options"
             " -Xfatbin --fatbin-options -gencode --generate-code -code --gpu-code -std --std " },
};

struct reader {
    struct args *args;
    struct arena *arena;
    const struct strs *native_archs;
    struct strs direct, spelled_out; /* both without --threads */
    const char *language;
};

static enum meaning meaning_of(struct arena *arena, const char *word)
{
    const char *name = arena_printf(arena, " %.*s ", (int)strcspn(word, "= "), word);
    for (size_t i = 0; i < COUNT(options); i++)
        if (strstr(options[i].names, name))
            return options[i].meaning;
    return PLAIN;
}

static void pass_through(struct args *args, enum reason reason, const char *detail)
{
    if (!args->pass_through) {
        args->pass_through = reason;
        args->detail = detail;
    }
}

static void read_words(struct reader *reader, const char *const *words, int depth);

static void read_text(struct reader *reader, struct span text, int depth)
{
    struct strs words = { 0 };
    shell_split(reader->arena, span_copy(reader->arena, text).at, &(struct strs){ 0 }, &words);
    read_words(reader, words.at, depth);
}

static void read_options_files(struct reader *reader, const char *list, int depth)
{
    struct strs paths = strs_split(reader->arena, list, ',');
    EACH (path, &paths) {
        BUF(text);
        struct err ignored;
        if (depth < DEEPEST_OPTIONS_FILE && !reader->args->pass_through && file_is_regular(*path) &&
            file_read(*path, &text, &ignored))
            read_text(reader, buf_span(&text), depth + 1);
        else
            pass_through(reader->args, REASON_SPECIAL_FILE, *path);
    }
}

static void take_note(struct reader *reader, enum meaning meaning, const char *word,
                      const char *value)
{
    struct args *args = reader->args;
    if (meaning == QUERY || meaning == PREPROCESS_ONLY)
        pass_through(args, meaning == QUERY ? REASON_QUERY : REASON_PREPROCESS_ONLY, word);
    if (meaning == UNSUPPORTED || meaning == UNSUPPORTED_VALUE)
        pass_through(args, REASON_UNSUPPORTED_OPTION, word);
    args->verbose |= meaning == VERBOSE;
    args->keep |= meaning == KEEP;
    args->dependencies.skip_system |= meaning == SKIP_SYSTEM;
    args->dependencies.phony |= meaning == PHONY;
    args->output = meaning == OUTPUT ? value : args->output;
    args->output_dir = meaning == OUTPUT_DIR ? value : args->output_dir;
    args->dependencies.target = meaning == TARGET ? value : args->dependencies.target;
    reader->language = meaning == LANGUAGE ? value : reader->language;
    if (*word != '-' || !word[1])
        strs_add(reader->arena, &args->inputs, word);
}

const char *args_gencode(struct arena *arena, const char *arch)
{
    return arena_printf(arena, "-gencode=arch=compute_%s,code=sm_%s", arch, arch);
}

static struct strs gencodes(struct arena *arena, const struct strs *archs)
{
    struct strs words = { 0 };
    EACH (arch, archs)
        strs_add(arena, &words, args_gencode(arena, *arch));
    return words;
}

static void read_option(struct reader *reader, enum meaning meaning, struct strs words,
                        const char *value, int depth)
{
    struct args *args = reader->args;
    struct arena *arena = reader->arena;
    bool is_native = meaning == ARCHITECTURE && text_is(value, "native");
    take_note(reader, meaning, words.at[0], value);
    args->native |= is_native;
    if (is_native && reader->native_archs)
        words = gencodes(arena, reader->native_archs);
    args->plan_has_all |= depth && (meaning == THREADS || (is_native && reader->native_archs));
    if (meaning == THREADS && value && *value && !value[strspn(value, "0123456789")]) {
        args->threaded = !text_is(value, "1");
        return;
    }
    if (!depth)
        strs_add_all(arena, &reader->direct, words.at);
    if (meaning == OPTIONS_FILE && value)
        read_options_files(reader, value, depth);
    else
        strs_add_all(arena, &reader->spelled_out, words.at);
}

static void read_words(struct reader *reader, const char *const *words, int depth)
{
    while (words && *words) {
        const char *word = *words++, *value = strchr(word, '=');
        enum meaning meaning = *word == '-' ? meaning_of(reader->arena, word) : PLAIN;
        struct strs own = { 0 };
        strs_add(reader->arena, &own, word);
        if (text_starts(word, "-t") && word[2] >= '0' && word[2] <= '9') {
            meaning = THREADS;
            value = word + 2;
        } else if (value) {
            value++;
        } else if (meaning >= VALUE && *words) {
            strs_add(reader->arena, &own, value = *words++);
        }
        read_option(reader, meaning, own, value, depth);
    }
}

static bool has_extension(const char *path, const char *const *extensions)
{
    const char *dot = strrchr(path_base(path), '.');
    return dot && text_matches(dot, extensions);
}

static void sort_inputs(struct reader *reader)
{
    struct args *args = reader->args;
    bool has_source = false;
    EACH (input, &args->inputs) {
        has_source |=
            has_extension(*input, STRS(".c", ".cc", ".cpp", ".cxx", ".C", ".cubin", ".fatbin"));
        if (!(reader->language ? text_is(reader->language, "cu")
                               : has_extension(*input, STRS(".cu", ".ptx"))))
            continue;
        if (file_is_regular(*input))
            strs_add(reader->arena, &args->cuda_inputs, *input);
        else if (!reader->language || text_matches(*input, STRS("-", "/dev/*", "/proc/*")))
            pass_through(args, REASON_SPECIAL_FILE, *input);
    }
    if (!args->cuda_inputs.n)
        pass_through(args,
                     has_source || reader->language || !args->inputs.n ? REASON_NO_CUDA_INPUT
                                                                       : REASON_LINK_ONLY,
                     NULL);
}

void args_read(struct args *args, struct arena *arena, const char *const *argv,
               const struct strs *native_archs)
{
    struct reader reader = { .args = args, .arena = arena, .native_archs = native_archs };
    *args = (struct args){ .has_farm_archs = native_archs };
    strs_add_all(arena, &args->given, argv);
    read_text(&reader, span_of(env_value("NVCC_PREPEND_FLAGS") ?: ""), 1);
    read_words(&reader, argv, 0);
    read_text(&reader, span_of(env_value("NVCC_APPEND_FLAGS") ?: ""), 1);
    sort_inputs(&reader);
    args->all = reader.spelled_out;
    args->for_plan = args->plan_has_all ? reader.spelled_out : reader.direct;
}

bool args_archs_of(const struct strs *gpus, struct arena *arena, struct strs *archs,
                   struct err *err)
{
    *archs = (struct strs){ 0 };
    EACH (gpu, gpus) {
        const char *digits = *gpu + strspn(*gpu, "sm_"),
                   *arch = arena_copy(arena, digits, strspn(digits, "0123456789"));
        if (!strs_has(archs, arch))
            strs_add(arena, archs, arch);
    }
    return archs->n || err_set(err, ERR_NO_WORKER, "no worker of the farm has a GPU");
}

bool args_is_definition(const char *previous, const char *word)
{
    for (const char *at = word; (at = strstr(at, "-D")); at++)
        if (at == word || strchr(",\"' =", at[-1]))
            return true;
    return text_starts(word, "--define-macro") ||
           text_matches(previous, STRS("-D", "--define-macro"));
}
