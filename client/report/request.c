#include "report/request.h"
#include "base/file.h"
#include "plan/args.h"
#include <unistd.h>

enum fate { KEPT, DROPPED, SEPARABLE, ARCH };

/* Each row has short and long names between spaces. */
static const struct rule {
    enum fate fate;
    bool has_value;
    const char *names;
} rules[] = {
    { DROPPED, false,
      " -c --compile -dw --device-w -cubin --cubin -ptx --ptx -fatbin --fatbin -cuda --cuda"
      " -dlink --device-link -link --link -lib --lib -shared --shared -run --run"
      " -E --preprocess -M --generate-dependencies -MM --generate-nonsystem-dependencies"
      " -MD --generate-dependencies-with-compile -MP --generate-dependency-targets"
      " -MMD --generate-nonsystem-dependencies-with-compile -keep --keep -save-temps --save-temps"
      " -clean --clean-targets -objtemp --objdir-as-tempdir -res-usage --resource-usage " },
    { DROPPED, true,
      " -o --output-file -odir --output-directory -MF --dependency-output -x --x"
      " -MT --dependency-target-name -keep-dir --keep-dir -time --time"
      " -fdevice-time-trace --fdevice-time-trace " },
    { SEPARABLE, false, " -dc --device-c " },
    { ARCH, true, " -arch --gpu-architecture -code --gpu-code -gencode --generate-code " },
};

static struct rule rule_for(struct arena *arena, const char *word)
{
    const char *name = arena_printf(arena, " %.*s ", (int)strcspn(word, "= "), word);
    for (size_t i = 0; *word == '-' && i < COUNT(rules); i++)
        if (strstr(rules[i].names, name))
            return rules[i];
    return (struct rule){ KEPT };
}

/* The wrapper's reader takes the 32 of `-maxrregcount 32` for an input, too. */
static bool is_input(const struct args *args, const char *previous, const char *word)
{
    bool may_be_value = *previous == '-' && !strchr(previous, '=');
    EACH (input, &args->inputs)
        if (*input == word)
            return !may_be_value || strpbrk(word, "./") || access(word, F_OK) == 0;
    return false;
}

void request_read(struct request *request, struct arena *arena, const struct strs *words)
{
    struct args args;
    *request = (struct request){ 0 };
    args_read(&args, arena, words->at, NULL);
    for (size_t i = 0; i < args.all.n; i++) {
        const char *word = args.all.at[i], *previous = i ? args.all.at[i - 1] : "";
        /* The -E of `-Xcompiler -E` is not nvcc's. */
        bool is_for_tool = !strchr(previous, '=') &&
                           (text_starts(previous, "-X") || text_ends(previous, "-options"));
        struct rule rule = is_for_tool ? (struct rule){ KEPT } : rule_for(arena, word);
        const char *value = rule.has_value && !strchr(word, '=') ? args.all.at[++i] : NULL;
        if (is_input(&args, previous, word))
            strs_add(arena,
                     strs_has(&args.cuda_inputs, word) ? &request->sources : &request->binaries,
                     word);
        else if (rule.fate == ARCH)
            strs_add_all(arena, &request->arch_flags, STRS(word, value));
        else if (rule.fate != DROPPED)
            strs_add(arena, &request->flags, rule.fate == SEPARABLE ? "-rdc=true" : word);
    }
}
