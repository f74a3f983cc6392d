#include "base/file.h"
#include "ctl/command.h"
#include "report/baseline.h"
#include "report/budget.h"
#include "report/gather.h"
#include "report/occupancy.h"
#include "report/page.h"
#include "report/rows.h"
#include "report/table.h"

enum { STATUS_OVER_BUDGET = 3, MOST_DYNAMIC_SHARED = 1 << 30 };

struct choices {
    bool json, full_names;
    const char *html, *baseline, *wanted;
    struct launch launch;
    struct budget budget;
    struct request request;
};

static bool read_choices(struct invocation *invocation, struct choices *choices)
{
    struct budget *budget = &choices->budget;
    uint64_t block_size = UINT64_MAX, dynamic_shared = 0;
    *choices =
        (struct choices){ .wanted = "",
                          .budget = { NO_BUDGET, NO_BUDGET, NO_BUDGET, NO_BUDGET, NO_BUDGET } };
    const struct option_spec options[] = {
        JSON_OPTION(&choices->json),
        { "--html", "FILE", "also write a page to sort and plot", .text = &choices->html },
        { "--kernel", "TEXT", "only kernels with this in their name", .text = &choices->wanted },
        { "--full-names", NULL, "do not shorten names", .flag = &choices->full_names },
        { "--block-size", "N", "occupancy at this size (each kernel's best)",
          .number = &block_size },
        { "--dynamic-shared", "N", "dynamic shared bytes per block (0)",
          .number = &dynamic_shared },
        { "--baseline", "FILE", "compare with saved --json output", .text = &choices->baseline },
        { "--no-worse", NULL, "budget: the baseline's figures", .flag = &budget->no_worse },
        { "--max-registers", "N", "budget: registers per thread", .number = &budget->registers },
        { "--max-spills", "N", "budget: bytes of spill stores, and of loads",
          .number = &budget->spills },
        { "--max-stack", "N", "budget: stack bytes per thread", .number = &budget->stack },
        { "--max-shared", "N", "budget: static shared bytes", .number = &budget->shared },
        { "--min-occupancy", "N", "budget: occupancy in percent", .number = &budget->occupancy },
        { 0 },
    };
    const struct command_spec spec = {
        "rnvcc report FILE... [OPTIONS] [NVCC-FLAGS]",
        "Shows what each kernel costs on each architecture. A FILE is a source, a cubin, a "
        "fatbin,\n"
        "an object, a library, a program or a build folder. A broken budget gives status 3.",
        options, OPERANDS_ANY
    };
    struct strs words;
    if (!command_begin(invocation, &spec, &words))
        return false;
    request_read(&choices->request, invocation->arena, &words);
    if (!choices->request.sources.n && !choices->request.binaries.n)
        options_refuse(&spec, "name a file or a folder");
    /* With nothing to compile, nvcc would never get to refuse a misspelt budget. */
    EACH (word, &words)
        if (!choices->request.sources.n &&
            text_matches(*word, STRS("--max-*", "--min-*", "--no-w*")))
            options_refuse(&spec, "unknown argument '%s'; --help lists the known ones", *word);
    if (budget->no_worse && !choices->baseline)
        options_refuse(&spec, "--no-worse needs --baseline");
    if (block_size != UINT64_MAX && (block_size < 1 || block_size > MOST_THREADS))
        options_refuse(&spec, "--block-size goes from 1 to %d", MOST_THREADS);
    if (dynamic_shared > MOST_DYNAMIC_SHARED)
        options_refuse(&spec, "--dynamic-shared goes up to 1G");
    if (budget->occupancy != NO_BUDGET && budget->occupancy > 100)
        options_refuse(&spec, "--min-occupancy goes up to 100");
    choices->launch = (struct launch){ block_size == UINT64_MAX ? 0 : (int64_t)block_size,
                                       (int64_t)dynamic_shared };
    return true;
}

bool command_report(struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct err *err = &invocation->err;
    struct choices choices;
    struct kernels kernels;
    if (!read_choices(invocation, &choices))
        return false;
    JSON(saved, choices.baseline ? baseline_load(choices.baseline, choices.wanted, err) : NULL);
    const char *dir = path_join(arena, invocation->settings.state_dir, "report");
    if ((choices.baseline && !saved) ||
        !gather_kernels(&choices.request, dir, arena, &kernels, err))
        return false;

    json_t *rows = rows_make(&kernels, choices.wanted, choices.launch),
           *difference = saved ? baseline_compare(saved, rows) : NULL,
           *breaches = budget_check(&choices.budget, rows, difference);
    JSON(report, json_pack("{so sI so* so}", "kernels", rows, "dynamic_shared_bytes",
                           (json_int_t)choices.launch.dynamic_shared, "difference", difference,
                           "breaches", breaches));
    if (choices.html && !page_write(report, choices.html, err))
        return false;
    if (choices.json)
        json_print(report);
    else
        table_print(report, choices.full_names);
    if (json_array_size(breaches)) {
        table_print_breaches(breaches, choices.full_names);
        invocation->status = STATUS_OVER_BUDGET;
    }
    return true;
}
