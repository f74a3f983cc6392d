#include "wrapper/prepare.h"
#include "base/clock.h"
#include "base/env.h"
#include "base/thread.h"
#include "graph/huge_pages.h"
#include "wrapper/kept_passes.h"
#include "wrapper/slots.h"
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static bool check_outputs(struct call *call)
{
    struct stat status;
    EACH (step, &call->plan.steps)
        EACH (use, &(*step)->outputs) {
            const char *path = use->file->path;
            bool exists = stat(path, &status) == 0;
            /* nvcc's tools have their own words for what they cannot write. */
            if (!use->file->is_temporary && !text_is(path, "/dev/null") &&
                (text_is(path, "-") || (exists && !S_ISREG(status.st_mode)) ||
                 access(path_dir(call->arena, path), W_OK | X_OK) < 0))
                return call_note_reason(call, REASON_SPECIAL_FILE, path);
        }
    return true;
}

static bool adopt_plan(struct call *call, struct span text)
{
    struct err err;
    if (!plan_parse(&call->plan, call->arena, text, call->scratch, &err))
        return call_note_reason(
            call, err.code == ERR_NOT_FOUND ? REASON_LINK_ONLY : REASON_UNKNOWN_PLAN, err.text);
    call->env = env_current(call->arena);
    EACH (variable, &call->plan.variables)
        env_set(call->arena, &call->env, env_name(call->arena, *variable),
                strchr(*variable, '=') + 1);
    if (huge_pages_help())
        env_set(call->arena, &call->env, HUGE_PAGES_SIGNAL, "1");
    call->step_count = call->plan.steps.n;
    call->work = NEW(call->arena, struct work, call->step_count);
    call->seed = prepare_seed(call);
    return check_outputs(call);
}

bool prepare_plan(struct call *call)
{
    CAPTURE(capture);
    struct err err;
    struct strs env, argv = call_nvcc_command(call, &env);
    uint64_t began_ms = call_elapsed_ms(call);
    call->since_ns = clock_next_file_tick();
    call->facts = (struct facts){ .arena = call->arena, .site = &call->site };
    argv = strs_with(call->arena, &argv, 1, "--dryrun");
    struct observation observation = { &call->facts, call->scratch, call->since_ns, false };
    if (!observe(&observation, (struct proc){ call->nvcc.path, argv.at, .env = env.at }, &capture,
                 &err))
        return call_note_reason(call, REASON_LOCAL_FAULT, err.text);
    call_add_lap(call, LAP_PLAN, began_ms);
    if (capture.status)
        return call_note_reason(call, REASON_REFUSED_BY_NVCC, NULL);
    if (capture.out.n)
        return call_note_reason(call, REASON_UNKNOWN_PLAN,
                                "nvcc --dryrun wrote to standard output");
    /* The module id holds a hash of the source's real path. */
    EACH (input, &call->args.cuda_inputs)
        facts_learn(&call->facts, FACT_REAL_PATH, *input);
    return adopt_plan(call, buf_span(&capture.errors));
}

/* Objects that are device-linked need distinct ids, even from one source. Others can share one,
 * and with it their stages. */
const char *prepare_seed(const struct call *call)
{
    BUF(traits);
    bool is_relocatable = false;
    put_text(&traits, call_share(call, call->site.dir));
    EACH (item, &call->plan.steps) {
        const struct step *step = *item;
        if (tool_flag(&step->words, STRS("--frandom-seed*")))
            return NULL;
        is_relocatable |= strs_has(&step->words, "--device-c");
        if (step->kind == STEP_PREPROCESS) {
            struct strs words = call_share_words(call, &step->words);
            put_texts(&traits, &words);
        } else if (step->kind != STEP_DEPENDENCIES) {
            EACH (use, &step->outputs)
                if (!use->file->is_temporary)
                    put_text(&traits, call_share(call, use->file->name));
        }
    }
    struct digest digest = digest_of(buf_span(&traits));
    return arena_printf(call->arena, "%u",
                        is_relocatable ? (unsigned)(digest_number(&digest) >> 33) : 1);
}

static const char *find_program(struct call *call, const struct step *step)
{
    const char *path =
        facts_learn_program(&call->facts, step->words.at[0], env_get(&call->env, "PATH"));
    return path ? path_join(call->arena, call->site.dir, path) : step->words.at[0];
}

bool prepare_tool_takes_seed(struct call *call, const struct step *step)
{
    VIEW(program);
    struct stat status;
    struct digest id;
    struct span answer;
    struct err ignored;
    const char *path = find_program(call, step);
    if (stat(path, &status) < 0 || !site_digest(&call->site, path, &status, &id))
        return false;
    FD(claim, store_claim(&call->cache, &id));
    if (!store_get(&call->cache, "seeded", &id, call->arena, &answer)) {
        if (!view_open(&program, path, &ignored))
            return false;
        answer = span_of(span_contains(program.bytes, "frandom-seed") ? "yes" : "");
        store_set(&call->cache, "seeded", &id, answer);
    }
    return answer.n;
}

struct pass {
    struct call *call;
    const struct step *step;
    const char *program;
    int slot;
    pthread_t thread;
    struct lap lap;
    struct err err;
};

static bool share_markers(const struct call *call, struct work *work, struct view *text,
                          struct err *err)
{
    BUF(out);
    const char *copied = text->bytes.at;
    for (struct span rest = text->bytes, spelling; marker_next(&rest, &spelling);) {
        ARENA(arena);
        buf_add(&out, copied, (size_t)(spelling.at - copied));
        buf_add_text(&out, site_share(&call->site, &arena, span_copy(&arena, spelling).at));
        copied = spelling.at + spelling.n;
    }
    buf_add(&out, copied, (size_t)(text->bytes.at + text->bytes.n - copied));
    view_release(text);
    return file_replace(work->text_path, buf_span(&out), 0600, err) &&
           view_open(text, work->text_path, err);
}

static bool read_text(const struct call *call, struct work *work, struct err *err)
{
    VIEW(text);
    if (!view_open(&text, work->text_path, err) ||
        (call->site.bases.n && !share_markers(call, work, &text, err)))
        return false;
    work->text = digest_of(text.bytes);
    markers_list(text.bytes, &work->arena, &work->sources);
    return true;
}

static struct strs pass_command(const struct pass *pass, struct work *work)
{
    struct strs argv = { 0 };
    strs_add(&work->arena, &argv, pass->program);
    /* For __FILE__. These come first, so that a map of the user's own wins. */
    EACH (base, &pass->call->site.bases)
        strs_add(&work->arena, &argv,
                 arena_printf(&work->arena, "-fmacro-prefix-map=%s/=" SITE_SHARED_BASE "/", *base));
    strs_add_all(&work->arena, &argv, pass->step->words.at + 1);
    argv.at[argv.n - 1] = work->text_path;
    return argv;
}

static bool asks_processor(const struct step *step)
{
    return tool_flag(&step->words, STRS("-march=native", "-mtune=native", "-mcpu=native"));
}

static void *run_pass(void *context)
{
    CAPTURE(capture);
    struct pass *pass = context;
    const struct call *call = pass->call;
    struct work *work = &call->work[pass->step->index];
    struct arena *arena = &work->arena;
    work->facts = (struct facts){ .arena = arena, .site = &call->site };
    work->text_path = arena_printf(arena, "%s/pass-%zu.ii", call->scratch, pass->step->index);
    struct observation observation = { &work->facts, call->scratch, call->since_ns, false };
    struct proc proc = { .argv = pass_command(pass, work).at, .env = call->env.at };
    int64_t began = clock_ms();
    pass->lap.began = pass->lap.taken = call_elapsed_ms(call);
    capture.terminal = call->terminal;
    if (kept_passes_observe(&observation, proc, asks_processor(pass->step), &capture, &pass->err) &&
        capture.status < 0)
        err_set(&pass->err, ERR_FAULT, "the preprocessor died of signal %d", -capture.status);
    work->result = (struct result){
        .status = capture.status,
        .out = span_of(site_share(&call->site, arena, span_copy(arena, buf_span(&capture.out)).at)),
        .errors =
            span_of(site_share(&call->site, arena, span_copy(arena, buf_span(&capture.errors)).at)),
        .ms = (uint64_t)(clock_ms() - began)
    };
    work->ran_others = observation.ran_others;
    if (!pass->err.code && !capture.status)
        read_text(call, work, &pass->err);
    pass->lap.kind = capture.status ? LAP_FAILED : LAP_RAN;
    pass->lap.ended = call_elapsed_ms(call);
    fd_close(&pass->slot);
    return NULL;
}

static struct strs host_flags(struct call *call, const struct step *step)
{
    struct strs flags = { 0 };
    EACH (word, &step->loose_words)
        if (!text_matches(*word, STRS("-c", "-E")))
            strs_add(call->arena, &flags, *word);
    return flags;
}

static struct toolset *find_toolset(struct call *call, struct map *known, const struct step *step)
{
    struct toolset wanted = { find_program(call, step), .env = &call->env, .scratch = call->scratch,
                              .since_ns = call->since_ns,
                              .facts = { call->arena, &call->site, .doubt = NULL } };
    if (step->tool == TOOL_HOST)
        wanted.host_flags = host_flags(call, step);
    struct span name = span_of(arena_printf(call->arena, "%s\n%s", wanted.program,
                                            strs_join(call->arena, &wanted.host_flags, "\n")));
    struct toolset *toolset = map_get(known, name);
    if (!toolset) {
        toolset = (void *)arena_copy(call->arena, &wanted, sizeof wanted);
        map_put(call->arena, known, name, toolset);
        toolset_learn(toolset, &call->cache);
        facts_merge(&call->facts, &toolset->facts);
    }
    return toolset;
}

static void learn_tools(struct call *call)
{
    struct map known = { 0 };
    EACH (item, &call->plan.steps) {
        const struct step *step = *item;
        struct work *work = &call->work[step->index];
        if (step->kind != STEP_STAGE)
            continue;
        /* Such flags would have their side effects in a probe too. */
        if ((work->detail = tool_flag(&step->words, tool_table[step->tool].stays_local)))
            work->stays_local = REASON_HOST_FLAG;
        else if ((work->detail = (work->toolset = find_toolset(call, &known, step))->facts.doubt))
            work->stays_local = REASON_OPAQUE_TOOL;
    }
}

static const char *pass_target(struct arena *arena, const struct step *step)
{
    const char *flag = tool_flag(&step->words, STRS("-D__CUDA_ARCH__=*"));
    return flag ? arena_printf(arena, "compute_%ld", strtol(strchr(flag, '=') + 1, NULL, 10) / 10)
                : "";
}

static bool finish_pass(struct call *call, struct pass *pass, struct err *err)
{
    struct work *work = &call->work[pass->step->index];
    pthread_join(pass->thread, NULL);
    facts_merge(&call->facts, &work->facts);
    call->entry.run[TOOL_PREPROCESS]++;
    pass->lap.target = pass_target(call->arena, pass->step);
    *LIST_ADD(call->arena, &call->entry.timeline) = pass->lap;
    call->cost_ms += work->result.ms;
    call->is_host_opaque |= work->ran_others;
    if (asks_processor(pass->step))
        facts_doubt(&call->facts, "a host flag asks about this machine's processor");
    if (pass->err.code)
        *err = pass->err;
    else if (!work->result.status)
        call_offer_file(call, &work->text, work->text_path);
    else if (pass->step->index < call->step_count)
        call->step_count = pass->step->index + 1;
    return !pass->err.code;
}

bool prepare_inputs(struct call *call, struct err *err)
{
    struct slots slots = slots_open(&call->settings, call->arena);
    struct pass *passes = NEW(call->arena, struct pass, call->step_count);
    size_t n = 0;
    bool ok = true;
    struct lap lap = { .tool = TOOL_PREPROCESS, .asked = call_elapsed_ms(call) };
    int line = slots_join_line(&slots);
    call->entry.cores = slots.count;
    EACH (step, &call->plan.steps)
        if ((*step)->kind == STEP_PREPROCESS) {
            passes[n] = (struct pass){ call, *step, find_program(call, *step),
                                       .slot = slots_wait(&slots), .lap = lap };
            passes[n].thread = thread_start(run_pass, &passes[n]);
            n++;
        }
    fd_close(&line);
    learn_tools(call);
    for (size_t i = 0; i < n; i++)
        ok &= finish_pass(call, &passes[i], err);
    return ok;
}
