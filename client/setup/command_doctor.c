#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "ctl/command.h"
#include "home/terminal.h"
#include "setup/checks.h"
#include <unistd.h>

enum { PATIENCE_AFTER_DEADLINE_S = 1, MOST_TIMEOUT_S = 86400 };

struct examination {
    const struct check *check;
    struct finding finding;
    bool is_stuck; /* its thread still runs, and owns the finding */
};

struct doctor {
    struct arena *arena;
    uint64_t timeout_s;
    struct patient patient;
    struct examination examinations[CHECKS];
    const char *blockers[CHECKS]; /* the failed check that each one is, or waits for */
};

static void *run_check(void *context)
{
    struct examination *examination = context;
    examination->check->run(&examination->finding);
    return NULL;
}

/* A check has a thread of its own, since a file system or a peer can hold any call for ever. */
static struct finding examine(struct doctor *doctor, enum check_id id)
{
    const struct check *check = &checks[id];
    struct examination *examination = &doctor->examinations[id];
    for (enum check_id need = 0; need < id; need++)
        if (check->needs & 1U << need && (doctor->blockers[id] = doctor->blockers[need]))
            return (
                struct finding){ .verdict = VERDICT_SKIPPED,
                                 arena_printf(doctor->arena, "needs %s", doctor->blockers[id]) };
    int64_t deadline_ms = clock_ms() + (int64_t)doctor->timeout_s * 1000;
    *examination = (struct examination){ check, { &doctor->patient, .deadline_ms = deadline_ms } };
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += (time_t)doctor->timeout_s + PATIENCE_AFTER_DEADLINE_S;
    examination->is_stuck =
        pthread_timedjoin_np(thread_start(run_check, examination), NULL, &limit);
    if (!examination->is_stuck &&
        (examination->finding.verdict != VERDICT_FAILED || clock_ms() < deadline_ms))
        return examination->finding;
    return (struct finding){ .verdict = VERDICT_FAILED,
                             arena_printf(doctor->arena, "no answer in %llu s",
                                          (unsigned long long)doctor->timeout_s),
                             check->slow_fix };
}

static const struct {
    const char *name, *colour;
} verdicts[VERDICTS] = {
    [VERDICT_OK] = { "ok", "\033[32m" },
    [VERDICT_WARNING] = { "warning", "\033[33m" },
    [VERDICT_FAILED] = { "failed", "\033[31m" },
    [VERDICT_SKIPPED] = { "skipped", "\033[2m" },
};

static void print_finding(struct arena *arena, const char *name, const struct finding *finding)
{
    bool in_colour = terminal_has_colour(STDOUT_FILENO);
    printf("%s%-7s%s  %-13s  %s\n", in_colour ? verdicts[finding->verdict].colour : "",
           verdicts[finding->verdict].name, in_colour ? "\033[0m" : "", name,
           command_printable(arena, finding->detail));
    if (finding->fix)
        printf("%24sFix: %s.\n", "", finding->fix);
    fflush(stdout);
}

static void doctor_release(struct doctor *doctor, int status)
{
    dir_remove(doctor->patient.scratch);
    fflush(stdout);
    /* Nothing can be released under a thread that still runs. */
    for (enum check_id id = 0; id < CHECKS; id++)
        if (doctor->examinations[id].is_stuck)
            _exit(status);
    for (enum check_id id = 0; id < CHECKS; id++)
        arena_release(&doctor->examinations[id].finding.arena);
    json_decref(doctor->patient.status);
}

bool command_doctor(struct invocation *invocation)
{
    bool as_json = false;
    struct doctor doctor = { invocation->arena, .timeout_s = 60 };
    const struct command_spec spec = { "rnvcc doctor [--timeout SECONDS] [--json]",
                                       "Checks the settings, toolkit, host compiler, network, "
                                       "certificate, token, clock and workers,\n"
                                       "compiles a kernel on the farm, and gives the fix for each "
                                       "failure. The exit status is 1 if\n"
                                       "a check fails.",
                                       (const struct option_spec[]){
                                           { "--timeout", "SECONDS",
                                             "the longest that one check may take (60)",
                                             .number = &doctor.timeout_s },
                                           JSON_OPTION(&as_json),
                                           { 0 } },
                                       OPERANDS_NONE };
    options_parse(doctor.arena, &spec, invocation->argv);
    if (!doctor.timeout_s || doctor.timeout_s > MOST_TIMEOUT_S)
        options_refuse(&spec, "--timeout takes 1 to %d", MOST_TIMEOUT_S);
    if (!(doctor.patient.scratch =
              dir_make_unique(doctor.arena, path_temporary(), "rnvcc-", &invocation->err)))
        return err_wrap(&invocation->err, "TMPDIR needs to be a folder that you can write");
    JSON(rows, json_array());
    for (enum check_id id = 0; id < CHECKS; id++) {
        struct finding finding = examine(&doctor, id);
        if (finding.verdict == VERDICT_FAILED) {
            doctor.blockers[id] = checks[id].name;
            invocation->status = 1;
        }
        json_array_append_new(rows,
                              json_pack("{s:s,s:s,s:o,s:o}", "name", checks[id].name, "result",
                                        verdicts[finding.verdict].name, "detail",
                                        json_text(finding.detail), "fix", json_text(finding.fix)));
        if (!as_json)
            print_finding(doctor.arena, checks[id].name, &finding);
    }
    JSON(all, json_pack("{s:b,s:O}", "ok", !invocation->status, "checks", rows));
    if (as_json)
        json_print(all);
    doctor_release(&doctor, invocation->status);
    return true;
}
