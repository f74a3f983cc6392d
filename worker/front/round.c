#include "round.h"
#include "base/proc.h"
#include "plan/shell.h"
#include <unistd.h>

struct round {
    const struct front_order *order;
    struct relay *relay;
    struct arena *arena;
    struct front_verdict *verdict;
    struct err *err;
    struct strs flags;
};

struct run {
    bool waits; /* for an answer; nothing else is then set */
    int status;
    struct span out, errors;
};

static bool run_program(struct round *round, const char *program, const char *const *arguments,
                        struct run *run)
{
    CAPTURE(capture);
    struct strs argv = { 0 };
    size_t refusals = relay_refusals(round->relay);
    strs_add(round->arena, &argv, program);
    strs_add_all(round->arena, &argv, arguments);
    if (!proc_capture(&(struct proc){ .argv = argv.at }, &capture, round->err))
        return false;
    if (capture.status < 0)
        return err_set(round->err, ERR_FAULT, "%s died of signal %d", path_base(program),
                       -capture.status);
    *run =
        relay_refusals(round->relay) > refusals
            ? (struct run){ .waits = true }
            : (struct run){ false, capture.status, span_copy(round->arena, buf_span(&capture.out)),
                            span_copy(round->arena, buf_span(&capture.errors)) };
    return true;
}

static bool run_rnvcc(struct round *round, const struct strs *arguments, struct run *run)
{
    return run_program(round, path_sibling(round->arena, "rnvcc"), arguments->at, run);
}

/* Calls on one source mostly warn alike, so only what is new is added. */
static void add_diagnostics(struct round *round, struct span said)
{
    BUF(all);
    struct span *known = &round->verdict->diagnostics;
    if (!said.n || (known->n && memmem(known->at, known->n, said.at, said.n)))
        return;
    buf_add_span(&all, *known);
    buf_add_span(&all, said);
    *known = span_copy(round->arena, buf_span(&all));
}

static void take_run(struct round *round, const struct run *run)
{
    add_diagnostics(round, run->out);
    add_diagnostics(round, run->errors);
    round->verdict->status = run->status;
}

static const char *output_name(struct round *round, enum artifact artifact)
{
    const char *base = path_base(round->order->source), *dot = strrchr(base, '.');
    return arena_printf(round->arena, "%.*s.%s", (int)(dot ? (size_t)(dot - base) : strlen(base)),
                        base, artifact_table[artifact].extension);
}

static void add_output(struct round *round, struct front_output output, struct span bytes)
{
    LOCKED(&round->relay->lock);
    output.id = relay_pack(round->relay, bytes);
    *LIST_ADD(round->arena, &round->verdict->outputs) = output;
}

static bool disassemble(struct round *round, struct front_output output, const char *fatbin)
{
    struct run run = { 0 };
    if (!run_program(round, FRONT_SASS_DIR "/cuobjdump", STRS("-sass", fatbin), &run))
        return false;
    add_diagnostics(round, run.errors);
    if (!(round->verdict->status = run.status))
        add_output(round, output, run.out);
    return true;
}

static bool make(struct round *round, enum artifact artifact)
{
    VIEW(file);
    struct run run = { 0 };
    struct err unread;
    struct front_output output = { artifact, output_name(round, artifact) };
    const char *path = output_name(round, artifact == ARTIFACT_SASS ? ARTIFACT_FATBIN : artifact);
    strs_add(round->arena, &output.arguments, artifact_table[artifact].flag);
    strs_add_all(round->arena, &output.arguments, round->flags.at);
    strs_add_all(round->arena, &output.arguments, STRS(round->order->source, "-o", path));
    if (!text_is(path, round->order->source))
        unlink(path);
    if (!run_rnvcc(round, &output.arguments, &run))
        return false;
    take_run(round, &run);
    if (run.waits || run.status)
        return true;
    if (!view_open(&file, path, &unread)) {
        add_diagnostics(
            round, span_of(arena_printf(round->arena,
                                        "rnvcc: with these flags nvcc writes no '%s'\n", path)));
        round->verdict->status = 1;
    } else if (artifact == ARTIFACT_SASS) {
        return disassemble(round, output, path);
    } else {
        add_output(round, output, file.bytes);
    }
    return true;
}

static bool find(struct round *round, struct strs command, struct front_finding *finding,
                 int *status)
{
    struct run run = { 0 };
    strs_add_all(round->arena, &command, STRS("--json", round->order->source));
    strs_add_all(round->arena, &command, round->flags.at);
    if (!run_rnvcc(round, &command, &run))
        return false;
    if (run.waits)
        return true;
    *status = run.status;
    if (span_starts(run.out, "{"))
        finding->json = run.out;
    else
        finding->complaint = run.errors.n ? span_trim(run.errors) : span_of("it gave no result");
    return true;
}

static bool report(struct round *round)
{
    struct strs command = { 0 };
    strs_add(round->arena, &command, "report");
    return find(round, command, &round->verdict->report, &(int){ 0 });
}

static bool smoke(struct round *round)
{
    const struct front_order *order = round->order;
    struct strs command = { 0 };
    int status = 0;
    strs_add(round->arena, &command, "smoke");
    if (*order->gpu)
        strs_add_all(round->arena, &command, STRS("--gpu", order->gpu));
    if (*order->sanitizer)
        strs_add_all(round->arena, &command, STRS("--sanitize", order->sanitizer));
    if (!find(round, command, &round->verdict->smoke, &status))
        return false;
    round->verdict->tests_failed = status || !round->verdict->smoke.json.n;
    return true;
}

bool round_run(const struct front_order *order, struct relay *relay, struct arena *arena,
               struct front_verdict *verdict, struct err *err)
{
    struct round round = { order, relay, arena, verdict, err, { 0 } };
    EACH (flag, &order->flags)
        if (flag->is_line)
            shell_split(arena, flag->text, &(struct strs){ 0 }, &round.flags);
        else
            strs_add(arena, &round.flags, flag->text);
    EACH (artifact, &order->artifacts)
        if (!verdict->status && !make(&round, *artifact))
            return false;
    return verdict->status ||
           ((!order->report || report(&round)) && (!order->smoke || smoke(&round)));
}
