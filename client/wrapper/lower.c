#include "wrapper/lower.h"
#include "base/env.h"
#include "wrapper/module_id.h"
#include "wrapper/prepare.h"
#include "wrapper/surroundings.h"

/* Where its name cannot reach its bytes, an output gets this one, so more stages are equal. */
#define NEUTRAL_NAME "rnvcc-output-%zu"
#define ASSEMBLY_NAME "rnvcc-host.s"

struct lowerer {
    struct call *call;
    struct arena *arena;
    struct lowering *out;
    struct LIST_OF(struct product) guesses; /* earlier versions of products */
    struct digest recalled_id;              /* for the cicc that is being added */
};

bool lower_leaves_local(const struct call *call, const struct step *step)
{
    return step->kind == STEP_LOCAL || call->work[step->index].stays_local;
}

/* Such as an options file for ptxas. */
static const char *unnamed_file(const struct step *step)
{
    EACH (word, &step->loose_words) {
        const char *value = strrchr(*word, '=') ? strrchr(*word, '=') + 1 : *word;
        if (step->tool != TOOL_HOST && file_is_regular(value))
            return value;
    }
    return NULL;
}

static void settle_place(struct call *call, const struct step *step)
{
    struct work *work = &call->work[step->index];
    if (!work->stays_local && (work->detail = unnamed_file(step)))
        work->stays_local = REASON_UNNAMED_FILE;
    EACH (use, &step->inputs) {
        const struct step *maker = use->file->maker;
        if (!work->stays_local &&
            (maker ? lower_leaves_local(call, maker) : use->file->is_temporary))
            work->stays_local = REASON_UNNAMED_FILE;
    }
}

static const struct file_use *included_from(const struct step *host, enum tool tool)
{
    EACH (use, &host->inputs)
        if (use->role == ROLE_INCLUDED && use->file->maker && use->file->maker->tool == tool)
            return use;
    return NULL;
}

/* Only gcc: it writes assembly text in any case, while clang's object can differ by that route. */
static bool is_split(const struct call *call, const struct step *step)
{
    const struct work *work = &call->work[step->index];
    return step->tool == TOOL_HOST && !work->stays_local && !work->is_unsplit &&
           toolset_has(work->toolset, "cc1plus") && included_from(step, TOOL_FATBINARY) &&
           !tool_flag(&step->words, tool_table[TOOL_HOST].no_splice);
}

static enum filter filter_for(const struct call *call, const struct step *reader,
                              const struct plan_file *file)
{
    if (!is_split(call, reader) || !file->maker)
        return FILTER_NONE;
    return file->maker->tool == TOOL_CUDAFE      ? FILTER_NO_BODIES
           : file->maker->tool == TOOL_FATBINARY ? FILTER_HOLLOW
                                                 : FILTER_NONE;
}

struct demand {
    bool wanted, whole;
    enum filter filter;
};

static struct demand demand_for(const struct call *call, const struct plan_file *file)
{
    struct demand demand = { .wanted = !file->is_temporary };
    for (size_t i = file->maker->index + 1; i < call->plan.steps.n; i++) {
        const struct step *reader = call->plan.steps.at[i];
        EACH (use, &reader->inputs) {
            if (use->file != file)
                continue;
            enum filter filter = filter_for(call, reader, file);
            demand.wanted |= lower_leaves_local(call, reader);
            demand.whole |= filter != FILTER_NO_BODIES;
            demand.filter = filter ? filter : demand.filter;
        }
    }
    demand.whole |= demand.wanted || !demand.filter;
    return demand;
}

static const struct product *find_product(const struct product *products, size_t n,
                                          const struct plan_file *file, enum filter filter)
{
    for (size_t i = n; i--;)
        if (products[i].file == file && products[i].filter == filter)
            return &products[i];
    return NULL;
}

const struct product *lower_find(const struct lowering *lowering, const struct plan_file *file)
{
    return find_product(lowering->products.at, lowering->products.n, file, FILTER_NONE);
}

static size_t add_node(struct lowerer *lowerer, const struct step *step, struct node node)
{
    *LIST_ADD(lowerer->arena, &lowerer->out->graph.nodes) = node;
    *LIST_ADD(lowerer->arena, &lowerer->out->steps) = step;
    return lowerer->out->graph.nodes.n - 1;
}

static void connect(struct lowerer *lowerer, struct node *node, struct stage_file input,
                    const struct product *from)
{
    if (from)
        *LIST_ADD(lowerer->arena, &node->edges) =
            (struct edge){ node->stage.inputs.n, from->node, from->output, node->is_guess };
    *LIST_ADD(lowerer->arena, &node->stage.inputs) = input;
}

static bool given_blob(struct call *call, const struct plan_file *file, struct digest *id,
                       struct err *err)
{
    struct stat status;
    if (file->maker) {
        *id = call->work[file->maker->index].text;
        return true;
    }
    if (stat(file->path, &status) < 0 || !site_digest(&call->site, file->path, &status, id))
        return err_errno(err, "cannot read '%s'", file->path);
    facts_learn_contents(&call->facts, FACT_FILE, file->path, 0, call->since_ns);
    call_offer_file(call, id, file->path);
    return true;
}

/* A guess reads the earliest version of each file, and does not wait for the module id. */
static bool add_inputs(struct lowerer *lowerer, const struct step *step, struct node *node,
                       struct err *err)
{
    const struct lowering *out = lowerer->out;
    EACH (use, &step->inputs) {
        enum filter filter = filter_for(lowerer->call, step, use->file);
        struct stage_file input = { .path = call_share(lowerer->call, use->file->name) };
        const struct product *from =
            node->is_guess
                ? find_product(lowerer->guesses.at, lowerer->guesses.n, use->file, filter)
                : NULL;
        if (node->is_guess && use->role == ROLE_MODULE_ID) {
            if (digest_is_set(&lowerer->recalled_id))
                connect(lowerer, node,
                        (struct stage_file){ input.path, .id = lowerer->recalled_id }, NULL);
            continue;
        }
        from = from ? from : find_product(out->products.at, out->products.n, use->file, filter);
        if (!from && !given_blob(lowerer->call, use->file, &input.id, err))
            return false;
        if (use->role == ROLE_MODULE_ID)
            node->shortcut.input = node->stage.inputs.n;
        connect(lowerer, node, input, from);
    }
    return true;
}

static const char *name_output(struct lowerer *lowerer, const struct step *step,
                               const struct file_use *use, struct stage *stage)
{
    if (use->role != ROLE_RESULT || tool_flag(&step->words, tool_table[step->tool].records_names))
        return call_share(lowerer->call, use->file->name);
    const char *name = arena_printf(lowerer->arena, NEUTRAL_NAME, stage->outputs.n);
    stage->argv.at[use->word] =
        arena_printf(lowerer->arena, "%.*s%s", (int)use->offset, step->words.at[use->word], name);
    return name;
}

static void add_output(struct lowerer *lowerer, struct stage *stage, struct stage_file output,
                       struct product product)
{
    product.output = stage->outputs.n;
    *LIST_ADD(lowerer->arena, &stage->outputs) = output;
    *LIST_ADD(lowerer->arena, &lowerer->out->products) = product;
}

static void add_output_versions(struct lowerer *lowerer, const struct step *step,
                                const struct file_use *use, struct stage *stage, size_t node)
{
    struct demand demand = demand_for(lowerer->call, use->file);
    struct stage_file output = { .path = name_output(lowerer, step, use, stage) };
    if (use->role == ROLE_STUB)
        output.filter = FILTER_EARLY;
    if (use->role == ROLE_BYPRODUCT && !demand.wanted)
        output.filter = FILTER_DISCARD;
    if (demand.whole)
        add_output(lowerer, stage, output,
                   (struct product){ use->file, FILTER_NONE, node, 0,
                                     demand.wanted || use->role == ROLE_MODULE_ID });
    if ((output.filter = demand.filter))
        add_output(lowerer, stage, output,
                   (struct product){ use->file, demand.filter, node, 0, false });
}

/* The module id comes last, which is where a guess has it. */
static void add_outputs(struct lowerer *lowerer, const struct step *step, struct stage *stage,
                        size_t node)
{
    for (int last = 0; last < 2; last++)
        EACH (use, &step->outputs)
            if (last == (use->role == ROLE_MODULE_ID))
                add_output_versions(lowerer, step, use, stage, node);
}

static void add_seed(struct lowerer *lowerer, const struct step *step, struct stage *stage)
{
    struct call *call = lowerer->call;
    if (call->seed && (step->tool == TOOL_CUDAFE || step->tool == TOOL_CICC) &&
        prepare_tool_takes_seed(call, step))
        stage->argv = strs_with(lowerer->arena, &stage->argv, 1,
                                arena_printf(lowerer->arena, "--frandom-seed=%s", call->seed));
}

static void derive_module_id(struct lowerer *lowerer, const struct file_use *id,
                             struct stage *stage)
{
    struct stage_files outputs = { 0 };
    stage->argv = strs_with(lowerer->arena, &stage->argv, id->word - 1, GENERATE_MODULE_ID);
    EACH (output, &stage->outputs)
        *LIST_ADD(lowerer->arena, &outputs) = *output;
    LIST_ADD(lowerer->arena, &outputs)->path = call_share(lowerer->call, id->file->name);
    stage->outputs = outputs;
}

/* cicc need not wait for cudafe++. It takes the module id of the file's last compile, which gives
 * the real node's key, or else it derives one, and mostly gets the same. */
static bool add_cicc_guess(struct lowerer *lowerer, const struct step *step,
                           const struct file_use *id, struct node *node, struct err *err)
{
    struct node guess = { node->stage, .is_guess = true };
    lowerer->recalled_id = module_id_recall(lowerer->call, step);
    if ((node->shortcut.exists = !digest_is_set(&lowerer->recalled_id)))
        derive_module_id(lowerer, id, &guess.stage);
    add_seed(lowerer, step, &guess.stage);
    if (!add_inputs(lowerer, step, &guess, err))
        return false;
    node->shortcut.node = add_node(lowerer, step, guess);
    const struct file_use *stub = file_uses_find(&step->outputs, ROLE_STUB);
    if (stub)
        *LIST_ADD(lowerer->arena, &lowerer->guesses) =
            (struct product){ stub->file, FILTER_NONE, node->shortcut.node,
                              lower_find(lowerer->out, stub->file)->output, false };
    return true;
}

/* Without its data, an empty fatbin looks like any other made with the same flags. */
static void add_fatbin_guess(struct lowerer *lowerer, const struct step *step,
                             const struct stage *real)
{
    struct node guess = { *real, .is_guess = true };
    struct stage *stage = &guess.stage;
    EACH (use, &step->outputs) {
        if (demand_for(lowerer->call, use->file).filter != FILTER_HOLLOW)
            continue;
        stage->argv = (struct strs){ 0 };
        stage->inputs = stage->outputs = (struct stage_files){ 0 };
        strs_add_all(lowerer->arena, &stage->argv,
                     STRS(real->argv.at[0], "--embedded-fatbin=empty.c"));
        strs_add_all(lowerer->arena, &stage->argv, step->loose_words.at);
        *LIST_ADD(lowerer->arena, &stage->outputs) =
            (struct stage_file){ "empty.c", .filter = FILTER_HOLLOW };
        *LIST_ADD(lowerer->arena, &lowerer->guesses) =
            (struct product){ use->file, FILTER_HOLLOW, add_node(lowerer, step, guess), 0, false };
    }
}

static struct strs replace_words(struct arena *arena, const struct strs *words, const char *from,
                                 const char *to)
{
    struct strs replaced = env_copy(arena, words);
    EACH (word, &replaced)
        *word = text_is(*word, from) ? to : *word;
    return replaced;
}

/* The host compiler need not wait for ptxas, nor for cicc's optimiser. It writes assembly from the
 * guessed inputs; the node with the real inputs then has the same key, and finds its work done. */
static bool add_split_host(struct lowerer *lowerer, const struct step *step, struct stage stage,
                           struct err *err)
{
    struct arena *arena = lowerer->arena;
    struct node guess = { stage, .is_guess = true }, assemble = { .stage = stage };
    guess.stage.argv = replace_words(arena, &stage.argv, "-c", "-S");
    guess.stage.argv.at[stage.argv.n - 1] = LIST_ADD(arena, &guess.stage.outputs)->path =
        ASSEMBLY_NAME;
    struct node second_guess = guess, compile = { .stage = guess.stage };
    if (!add_inputs(lowerer, step, &guess, err))
        return false;
    add_node(lowerer, step, guess);
    /* For when cicc's guess was wrong, and its stub shows it. */
    const struct file_use *stub = included_from(step, TOOL_CICC);
    if (stub && lower_find(lowerer->out, stub->file))
        *LIST_ADD(arena, &lowerer->guesses) = *lower_find(lowerer->out, stub->file);
    if (!add_inputs(lowerer, step, &second_guess, err) || !add_inputs(lowerer, step, &compile, err))
        return false;
    add_node(lowerer, step, second_guess);
    struct product assembly = { .node = add_node(lowerer, step, compile) };

    assemble.stage.tool = TOOL_ASSEMBLE;
    assemble.stage.argv = replace_words(arena, &stage.argv, "c++", "assembler");
    assemble.stage.argv.at[stage.argv.n - 3] = ASSEMBLY_NAME;
    connect(lowerer, &assemble, (struct stage_file){ .path = ASSEMBLY_NAME }, &assembly);
    connect(lowerer, &assemble, (struct stage_file){ ASSEMBLY_NAME, .filter = FILTER_SPLICE },
            lower_find(lowerer->out, included_from(step, TOOL_FATBINARY)->file));
    add_outputs(lowerer, step, &assemble.stage, lowerer->out->graph.nodes.n);
    add_node(lowerer, step, assemble);
    return true;
}

static bool add_step(struct lowerer *lowerer, const struct step *step, struct err *err)
{
    struct call *call = lowerer->call;
    struct node node = { .stage = { step->tool, .argv = call_share_words(call, &step->words) } };
    const struct file_use *id =
        step->tool == TOOL_CICC ? file_uses_find(&step->inputs, ROLE_MODULE_ID) : NULL;
    node.stage.argv.at[0] = call_share(lowerer->call, call->work[step->index].toolset->program);
    if (!surroundings_fill(call, step, &node.stage, err))
        return false;
    if (is_split(call, step))
        return add_split_host(lowerer, step, node.stage, err);
    if (step->tool == TOOL_FATBINARY)
        add_fatbin_guess(lowerer, step, &node.stage);
    add_outputs(lowerer, step, &node.stage, lowerer->out->graph.nodes.n + (id != NULL));
    if ((id && !add_cicc_guess(lowerer, step, id, &node, err)) ||
        !add_inputs(lowerer, step, &node, err))
        return false;
    add_seed(lowerer, step, &node.stage);
    add_node(lowerer, step, node);
    return true;
}

bool lower(struct call *call, struct lowering *lowering, struct err *err)
{
    struct lowerer lowerer = { call, call->arena, lowering, { 0 } };
    *lowering = (struct lowering){ .graph.label = call->entry.files };
    EACH (step, &call->plan.steps)
        if ((*step)->kind == STEP_STAGE)
            settle_place(call, *step);
    for (size_t i = 0; i < call->step_count; i++) {
        const struct step *step = call->plan.steps.at[i];
        if (step->kind == STEP_STAGE && !lower_leaves_local(call, step) &&
            !add_step(&lowerer, step, err))
            return false;
    }
    return true;
}
