#include "report/ptxas_log.h"
#include "base/map.h"
#include <stdlib.h>

#define FRAME " bytes stack frame, "
#define STORES " bytes spill stores, "

static const char *after(const char *line, const char *marker)
{
    const char *found = strstr(line, marker);
    return found ? found + strlen(marker) : NULL;
}

static int64_t number_after(const char *line, const char *marker)
{
    const char *text = after(line, marker);
    int64_t number = text ? strtoll(text, NULL, 10) : UNKNOWN;
    return number < 0 ? UNKNOWN : number;
}

void ptxas_log_apply(struct span log, struct kernels *kernels)
{
    ARENA(arena);
    struct map by_key = { 0 };
    struct kernel *entry = NULL, *described = NULL;
    EACH (kernel, kernels)
        map_put(&arena, &by_key, kernel_key(&arena, kernel->symbol, kernel->arch), kernel);
    for (struct span next; span_next_line(&log, &next);) {
        const char *line = span_copy(&arena, span_trim(next)).at, *name, *arch;
        if ((name = after(line, "Compiling entry function '")) &&
            (arch = after(name, "' for 'sm_"))) {
            name = arena_copy(&arena, name, strcspn(name, "'"));
            entry = map_get(&by_key, kernel_key(&arena, name, arch_parse(arch)));
        } else if ((name = after(line, "Function properties for "))) {
            described = entry && text_is(name, entry->symbol) ? entry : NULL;
        } else if (described && strstr(line, FRAME)) {
            described->spill_stores = number_after(line, FRAME);
            described->spill_loads = number_after(line, STORES);
        }
    }
}

void ptxas_log_print_others(struct span log, FILE *stream)
{
    for (struct span line; span_next_line(&log, &line);)
        if (!span_starts(line, "ptxas info") &&
            !(span_starts(line, "    ") && span_contains(line, FRAME)))
            fwrite(line.at, 1, line.n, stream);
}
