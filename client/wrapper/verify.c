#include "wrapper/verify.h"
#include "base/env.h"
#include "wrapper/prepare.h"
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

/* One thing that a run leaves: a file, a stream or the status. */
struct trace {
    const char *name;
    bool is_file;
    struct span bytes;
};
struct traces LIST_OF(struct trace);

/* Leaves out the lines that differ between two runs of nvcc, or with --keep. */
static struct span steady_lines(struct arena *arena, struct span text)
{
    BUF(kept);
    for (struct span line; span_next_line(&text, &line);)
        if (!span_starts(line, "#$ ") && !span_contains(line, "Compile time = "))
            buf_add_span(&kept, line);
    return span_copy(arena, buf_span(&kept));
}

static struct traces take_traces(struct call *call, const struct capture *capture)
{
    struct arena *arena = call->arena;
    struct traces traces = { 0 };
    struct err ignored;
    *LIST_ADD(arena, &traces) =
        (struct trace){ "the exit status", false,
                        span_of(arena_printf(arena, "%d", capture->status)) };
    *LIST_ADD(arena, &traces) =
        (struct trace){ "standard output", false, steady_lines(arena, buf_span(&capture->out)) };
    *LIST_ADD(arena, &traces) =
        (struct trace){ "standard error", false, steady_lines(arena, buf_span(&capture->errors)) };
    EACH (step, &call->plan.steps)
        EACH (use, &(*step)->outputs) {
            BUF(bytes);
            if (use->file->is_temporary)
                continue;
            file_read(use->file->path, &bytes, &ignored);
            *LIST_ADD(arena, &traces) =
                (struct trace){ use->file->path, true, span_copy(arena, buf_span(&bytes)) };
        }
    return traces;
}

/* --keep writes into the caller's directory. An overlay that has those names catches the files.
 * Each is a dangling link, because some tools act otherwise on a file that is there already. */
static bool hide(struct call *call, const char *overlay, const char *name, struct err *err)
{
    const char *path = arena_printf(call->arena, "%s%s/%s", overlay, call->site.dir, name);
    return dir_make(path_dir(call->arena, path), 0700, err) &&
           (symlink(arena_printf(call->arena, "%s.kept", path), path) == 0 || errno == EEXIST ||
            err_errno(err, "cannot make the link '%s'", path));
}

static bool hide_temporaries(struct call *call, const char *overlay, struct err *err)
{
    struct strs outputs = { 0 };
    EACH (step, &call->plan.steps)
        EACH (use, &(*step)->outputs)
            if (!use->file->is_temporary)
                strs_add(call->arena, &outputs, use->file->path);
    EACH (step, &call->plan.steps) {
        struct strs names = plan_temporary_names(call->arena, *step);
        EACH (name, &names)
            if (!strs_has(&outputs, *name) && !hide(call, overlay, *name, err))
                return false;
    }
    return true;
}

static const struct step *seeded_step(struct call *call)
{
    EACH (step, &call->plan.steps)
        if ((*step)->tool == TOOL_CICC)
            return call->seed && prepare_tool_takes_seed(call, *step) ? *step : NULL;
    return NULL;
}

static bool run_nvcc(struct call *call, struct traces *traces, struct err *err)
{
    CAPTURE(capture);
    struct strs env, argv = call_nvcc_command(call, &env);
    const char *overlay = dir_make_unique(call->arena, call->scratch, "verify", err);
    if (!call->args.keep)
        strs_add(call->arena, &argv, "--keep");
    if (seeded_step(call))
        strs_add(call->arena, &argv,
                 arena_printf(call->arena, "-Xcudafe=--frandom-seed=%s", call->seed));
    capture.terminal = call->terminal;
    if (!overlay || !hide_temporaries(call, overlay, err) ||
        !overlay_env(call->arena, &env, overlay, err) ||
        !proc_capture(&(struct proc){ call->nvcc.path, argv.at, .env = env.at }, &capture, err))
        return false;
    *traces = take_traces(call, &capture);
    return true;
}

static bool differs(const struct traces *a, const struct traces *b, size_t i)
{
    return !span_equal(a->at[i].bytes, b->at[i].bytes);
}

static void report(struct call *call, const struct trace *ours, const struct trace *theirs)
{
    struct err ignored;
    const char *copy = ours->is_file ? arena_printf(call->arena, "%s.rnvcc", ours->name) : NULL;
    bool is_kept = copy && file_replace(copy, ours->bytes, 0666, &ignored);
    fprintf(stderr, "rnvcc: verify: %s: %s differs from nvcc's%s%s\n", call->entry.files,
            ours->name, is_kept ? "; rnvcc's is in " : "", is_kept ? copy : "");
    if (!ours->is_file)
        fprintf(stderr, "--- nvcc's:\n%s\n--- rnvcc's:\n%s\n", theirs->bytes.at, ours->bytes.at);
}

static enum counter compare(struct call *call, const struct traces *ours)
{
    struct traces theirs, again = { 0 };
    struct err err;
    enum counter verdict = COUNT_VERIFIED_SAME;
    /* With these, plain nvcc is not meant to give the same bytes. */
    if (call->site.bases.n || call->plan.folder_count > 1 ||
        text_is(call->facts.doubt, DOUBT_CLOCK))
        return COUNT_VERIFIED_UNSTABLE;
    bool ok = run_nvcc(call, &theirs, &err);
    for (size_t i = 0; ok && i < ours->n; i++) {
        if (!differs(ours, &theirs, i) || !(ok = again.n || run_nvcc(call, &again, &err)))
            continue;
        if (!differs(&theirs, &again, i)) {
            report(call, &ours->at[i], &theirs.at[i]);
            verdict = COUNT_VERIFIED_DIFFERENT;
        } else if (verdict == COUNT_VERIFIED_SAME) {
            verdict = COUNT_VERIFIED_UNSTABLE;
        }
    }
    if (!ok)
        fprintf(stderr, "rnvcc: verify: %s\n", err.text);
    return ok ? verdict : COUNT_VERIFIED_UNSTABLE;
}

void verify(struct call *call, int status)
{
    CAPTURE(said);
    said.status = status;
    EACH (message, &call->effects.messages)
        buf_add_span(message->stream == STDOUT_FILENO ? &said.out : &said.errors, message->text);
    struct traces ours = take_traces(call, &said);
    stats_open(&call->settings)[compare(call, &ours)]++;
}
