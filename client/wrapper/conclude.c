#include "wrapper/conclude.h"
#include "base/env.h"
#include <unistd.h>

struct conclusion {
    struct call *call;
    const struct execution *execution;
    int status;
    struct err *err;
};

static void say(struct call *call, const char *text)
{
    call_say(call, STDERR_FILENO, span_of(call_share(call, text)));
}

static void tell_result(struct conclusion *conclusion, const struct result *result)
{
    call_say(conclusion->call, STDOUT_FILENO, result->out);
    call_say(conclusion->call, STDERR_FILENO, result->errors);
    conclusion->status = result->status;
}

static bool install(struct conclusion *conclusion, const struct plan_file *file, struct digest id)
{
    struct call *call = conclusion->call;
    struct output output = { call_share(call, file->path), id,
                             file->maker->kind == STEP_DEPENDENCIES };
    return call_install(call, output, conclusion->err);
}

static bool install_bytes(struct conclusion *conclusion, const struct plan_file *file,
                          struct span bytes)
{
    struct digest id;
    return store_put(&conclusion->call->cache, bytes, &id, conclusion->err) &&
           install(conclusion, file, id);
}

static bool conclude_pass(struct conclusion *conclusion, const struct step *step)
{
    VIEW(text);
    const struct work *work = &conclusion->call->work[step->index];
    const struct plan_file *file = step->outputs.at[0].file;
    tell_result(conclusion, &work->result);
    if (conclusion->status && conclusion->call->entry.route == ROUTE_CACHED) {
        conclusion->call->entry.route = ROUTE_LOCAL;
        call_note_reason(conclusion->call, REASON_PREPROCESSOR_ERROR, NULL);
    }
    return conclusion->status || file->is_temporary ||
           (view_open(&text, work->text_path, conclusion->err) &&
            install_bytes(conclusion, file, text.bytes));
}

static bool conclude_dependencies(struct conclusion *conclusion, const struct step *step)
{
    BUF(rules);
    struct call *call = conclusion->call;
    struct marked_files files = { 0 };
    EACH (use, &step->inputs)
        EACH (file, &call->work[use->file->maker->index].sources)
            *LIST_ADD(call->arena, &files) = *file;
    depfile_write(&call->args, step->inputs.at[0].file->maker->operand, &files, &rules);
    return install_bytes(conclusion, step->outputs.at[0].file, span_of(call_share(call, rules.at)));
}

static bool conclude_stage(struct conclusion *conclusion, const struct step *step)
{
    struct call *call = conclusion->call;
    const struct execution *execution = conclusion->execution;
    bool has_run = call->work[step->index].has_run;
    (has_run ? call->entry.run : call->entry.reused)[step->tool]++;
    for (size_t i = 0; i < execution->outcome.n && !conclusion->status; i++) {
        const struct node_outcome *node = &execution->outcome.at[i];
        if (execution->lowering.steps.at[i] != step ||
            execution->lowering.graph.nodes.at[i].is_guess)
            continue;
        if (node->fate == NODE_SKIPPED)
            return err_set(conclusion->err, ERR_INVALID, "the farm's answer lacks a result of %s",
                           tool_name(step->tool));
        tell_result(conclusion, &node->result);
        call->cost_ms += node->result.ms;
        call->entry.saved_ms += has_run ? 0 : node->result.ms;
    }
    EACH (use, &step->outputs) {
        struct digest id = execution_product(conclusion->execution, use->file);
        if (!conclusion->status && !use->file->is_temporary && digest_is_set(&id) &&
            !install(conclusion, use->file, id))
            return false;
    }
    return true;
}

static bool place_input(struct conclusion *conclusion, const struct plan_file *file)
{
    VIEW(blob);
    struct call *call = conclusion->call;
    struct digest id = execution_product(conclusion->execution, file);
    if (!file->is_temporary || !file->maker || access(file->path, F_OK) == 0)
        return true;
    if (file->maker->kind == STEP_PREPROCESS)
        return symlink(call->work[file->maker->index].text_path, file->path) == 0 ||
               err_errno(conclusion->err, "cannot write '%s'", file->path);
    return !digest_is_set(&id) || (store_view(&call->cache, &id, &blob, conclusion->err) &&
                                   file_replace(file->path, blob.bytes, 0600, conclusion->err));
}

/* Debug information records the names of a compile's files. So the compiler is given the names that
 * --keep would give, and an overlay shows it the files' folder under those. */
static bool use_kept_names(struct call *call, const struct step *step, struct strs *env,
                           struct err *err)
{
    const char *folder = plan_folder(&call->plan, call->arena, 0);
    const char *overlay = dir_make_unique(call->arena, call->scratch, "local", err);
    const char *place = arena_printf(call->arena, "%s%s", overlay ?: "", call->site.dir);
    if (!overlay || !dir_make(path_dir(call->arena, place), 0700, err))
        return false;
    if (symlink(folder, place) < 0)
        return err_errno(err, "cannot make the link '%s'", place);
    EACH (use, &step->outputs)
        if (use->file->is_temporary && !file_replace(use->file->path, span_of(""), 0600, err))
            return false;
    return overlay_env(call->arena, env, overlay, err);
}

static bool prepare_local(struct conclusion *conclusion, const struct step *step,
                          const char **command, struct strs *env)
{
    struct call *call = conclusion->call;
    for (size_t i = 0; i < call->plan.folder_count; i++)
        if (!dir_make(plan_folder(&call->plan, call->arena, i), 0700, conclusion->err))
            return false;
    EACH (use, &step->inputs)
        if (!place_input(conclusion, use->file))
            return false;
    bool records_names =
        (step->tool == TOOL_HOST || tool_flag(&step->words, STRS("-DFATBINFILE=*"))) &&
        !call->is_host_opaque && call->plan.folder_count == 1 && !text_is(call->site.dir, "/");
    *env = env_copy(call->arena, &call->env);
    *command = plan_line(&call->plan, call->arena, step, !records_names);
    return !records_names || use_kept_names(call, step, env, conclusion->err);
}

/* Messages name temporary files as --keep would. */
static struct span without_folders(const struct call *call, const struct buf *text)
{
    struct span rest = buf_span(text);
    for (size_t i = 0; i < call->plan.folder_count; i++) {
        BUF(out);
        const char *folder = plan_folder(&call->plan, call->arena, i);
        for (const char *at; (at = memmem(rest.at, rest.n, folder, strlen(folder)));) {
            buf_add(&out, rest.at, (size_t)(at - rest.at));
            rest = (struct span){ at + strlen(folder),
                                  rest.n - (size_t)(at - rest.at) - strlen(folder) };
        }
        buf_add_span(&out, rest);
        rest = span_copy(call->arena, buf_span(&out));
    }
    return span_copy(call->arena, rest);
}

static bool conclude_local(struct conclusion *conclusion, const struct step *step)
{
    CAPTURE(capture);
    const char *command;
    struct strs env;
    struct call *call = conclusion->call;
    const struct work *work = &call->work[step->index];
    facts_doubt(&call->facts,
                "a step that runs as in nvcc, such as a link, has inputs that are not followed");
    if (step->kind == STEP_STAGE) {
        call->entry.run[step->tool]++;
        call->entry.route = call->entry.route == ROUTE_CACHED ? ROUTE_LOCAL : call->entry.route;
        call_note_reason(call, work->stays_local, work->detail);
    }
    capture.terminal = call->terminal;
    if (!prepare_local(conclusion, step, &command, &env) ||
        !proc_capture(&(struct proc){ "/bin/sh", STRS("sh", "-c", command), .env = env.at },
                      &capture, conclusion->err))
        return false;
    tell_result(conclusion, &(struct result){ .status = capture.status < 0 ? 128 - capture.status
                                                                           : capture.status,
                                              .out = without_folders(call, &capture.out),
                                              .errors = without_folders(call, &capture.errors) });
    return true;
}

static bool conclude_step(struct conclusion *conclusion, const struct step *step)
{
    struct call *call = conclusion->call;
    if (step->kind == STEP_MESSAGE)
        say(call, step->line);
    else if (call->args.verbose)
        say(call,
            arena_printf(call->arena, "#$ %s\n", plan_line(&call->plan, call->arena, step, false)));
    if (lower_leaves_local(call, step))
        return conclude_local(conclusion, step);
    switch (step->kind) {
    case STEP_PREPROCESS:
        return conclude_pass(conclusion, step);
    case STEP_DEPENDENCIES:
        return conclude_dependencies(conclusion, step);
    case STEP_STAGE:
        return conclude_stage(conclusion, step);
    default:
        if (step->kind == STEP_REMOVE && step->operand)
            unlink(step->operand);
        return true;
    }
}

bool conclude(struct call *call, const struct execution *execution, int *status, struct err *err)
{
    struct conclusion conclusion = { call, execution, 0, err };
    for (size_t i = 0; i < call->step_count && !conclusion.status; i++)
        if (!conclude_step(&conclusion, call->plan.steps.at[i]))
            return false;
    if (conclusion.status && call->args.verbose)
        say(call, arena_printf(call->arena, "# --error 0x%x --\n", (unsigned)conclusion.status));
    /* With threads, nvcc has one status for every failure. */
    *status = conclusion.status && call->args.threaded ? 255 : conclusion.status;
    return true;
}
