/* args.h: a quick look at nvcc's arguments. It can pass a call through, and it finds the few
 * things that the plan leaves out. It never decides what to compile. */
#pragma once
#include "base/err.h"
#include "base/text.h"
#include "home/reason.h"

struct args {
    struct strs given; /* the command line */
    struct strs all; /* with NVCC_PREPEND_FLAGS, NVCC_APPEND_FLAGS and options files spelled out */
    struct strs inputs, cuda_inputs;
    enum reason pass_through;
    const char *detail;

    bool threaded; /* --threads, with a number other than 1 */
    bool verbose, keep, native, has_farm_archs;
    const char *output, *output_dir;
    struct {
        bool skip_system, phony;
        const char *target;
    } dependencies;

    /* What to give `nvcc --dryrun`: no --threads, with which some releases print half a plan.
     * If `plan_has_all`, the flags from the environment are among these. */
    struct strs for_plan;
    bool plan_has_all;
};

/* With `native_archs` (such as "90"), those replace -arch=native. */
void args_read(struct args *args, struct arena *arena, const char *const *argv,
               const struct strs *native_archs);
/* The flag for machine code of one architecture, such as "90a", and no PTX. */
const char *args_gencode(struct arena *arena, const char *arch);
/* The distinct architectures of GPUs that are each "sm_NN MODEL". Fails if there are none. */
bool args_archs_of(const struct strs *gpus, struct arena *arena, struct strs *archs,
                   struct err *err);
/* Whether the word, after `previous`, defines a macro. A path in it is then program text. */
bool args_is_definition(const char *previous, const char *word);
