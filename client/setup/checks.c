#include "setup/checks.h"
#include "base/clock.h"
#include "base/env.h"
#include "base/file.h"
#include "base/machine.h"
#include "base/proc.h"
#include "home/journal.h"
#include "net/json.h"
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define COMPILER_MARK "host compiler: "
#define NEW_JOIN "ask the farm's operator for a new join string, and give it to 'rnvcc login'"
#define GET_TOOLKIT                                                                                \
    "run 'rnvcc toolchain pull', or name a working nvcc with 'rnvcc config nvcc PATH'"
#define GET_COMPILER                                                                               \
    "install a g++ that this toolkit supports, and if it is not the first in PATH, name it in "    \
    "NVCC_CCBIN"
#define CHECK_ROUTE                                                                                \
    "check that the server runs, and that your VPN, firewall, HTTPS_PROXY and NO_PROXY let you "   \
    "reach it"
#define CHECK_HOME "see that RNVCC_HOME, or else your home folder, is on a file system that answers"

enum { MOST_SKEW_S = 300, GRACE_MS = 500 };

/* The number makes the text new to every cache. */
static const char probe_source[] =
    "#ifdef __clang__\n"
    "#define FAMILY\n"
    "#else\n"
    "#define FAMILY \"gcc \"\n"
    "#endif\n"
    "const char *compiler = \"" COMPILER_MARK "\" FAMILY __VERSION__;\n"
    "__global__ void probe(long long *out) { *out = %lld; }\n";

static void pass(struct finding *finding, const char *detail)
{
    finding->detail = detail;
}

static void fail(struct finding *finding, const char *detail, const char *fix)
{
    finding->verdict = VERDICT_FAILED;
    finding->detail = arena_strdup(&finding->arena, detail);
    finding->fix = fix;
}

static void warn(struct finding *finding, const char *detail, const char *fix)
{
    fail(finding, detail, fix);
    finding->verdict = VERDICT_WARNING;
}

/* SIGTERM comes first, so that rnvcc and nvcc remove their files. */
static bool is_in_time(void *context, const struct proc *proc, struct capture *capture)
{
    const struct finding *finding = context;
    (void)capture;
    if (clock_ms() > finding->deadline_ms)
        proc_kill(proc, SIGTERM);
    return clock_ms() < finding->deadline_ms + GRACE_MS;
}

/* The first line that reports an error, or else the first of all. */
static const char *gist(struct arena *arena, struct span said)
{
    struct span rest = span_trim(said), first = { "", 0 };
    for (struct span line; span_next_line(&rest, &line);) {
        if (span_contains(line, "error"))
            return span_copy(arena, span_trim(line)).at;
        first = first.n ? first : line;
    }
    return span_copy(arena, span_trim(first)).at;
}

/* Gives what the program printed, or fails the check and gives NULL. */
static const char *run(struct finding *finding, struct proc proc, const char *fix)
{
    CAPTURE(capture);
    FD(nothing, file_in_memory("nothing", span_of("")));
    struct err err;
    capture.watch = is_in_time;
    capture.context = finding;
    proc.in = nothing;
    proc.own_session = true;
    if (!proc_capture(&proc, &capture, &err))
        fail(finding, err.text, fix);
    else if (capture.status && capture.errors.n)
        fail(finding, gist(&finding->arena, buf_span(&capture.errors)), fix);
    else if (capture.status)
        fail(finding,
             arena_printf(&finding->arena, "'%s' ended with status %d", proc.argv[0],
                          capture.status),
             fix);
    return finding->verdict ? NULL : span_copy(&finding->arena, buf_span(&capture.out)).at;
}

static void check_settings(struct finding *finding)
{
    struct settings *settings = &finding->patient->settings;
    struct err err;
    if (!settings_load(settings, &finding->arena, &err)) {
        fail(finding, err.text, "correct or remove that line or variable; see 'man rnvcc'");
        return;
    }
    const char *file = settings_file(settings, &finding->arena);
    pass(finding, file_is_regular(file) ? file : "no settings file");
}

static void check_folders(struct finding *finding)
{
    const struct settings *settings = &finding->patient->settings;
    struct err err;
    for (const char *const *dir = STRS(settings->state_dir, settings->cache_dir); *dir; dir++) {
        const char *trial = dir_make(*dir, 0700, &err)
                                ? dir_make_unique(&finding->arena, *dir, ".doctor-", &err)
                                : NULL;
        if (!trial) {
            fail(finding, err.text, "make room there, or set RNVCC_HOME to a folder of your own");
            return;
        }
        rmdir(trial);
    }
    pass(finding, arena_printf(&finding->arena, "the cache is %s", settings->cache_dir));
}

static void check_toolkit(struct finding *finding)
{
    struct patient *patient = finding->patient;
    struct nvcc *nvcc = &patient->nvcc;
    struct err err;
    if (!nvcc_find(nvcc, &finding->arena, &patient->settings, "rnvcc", NULL, &err)) {
        /* The sentence ends in its own advice. */
        err.text[strcspn(err.text, ";")] = '\0';
        fail(finding, err.text, GET_TOOLKIT);
        return;
    }
    const char *said =
        run(finding, (struct proc){ nvcc->path, STRS(nvcc->name, "--version") }, GET_TOOLKIT);
    const char *release = said ? strstr(said, "release ") : NULL;
    if (release)
        pass(finding, arena_printf(&finding->arena, "%s, %.*s", nvcc->path,
                                   (int)strcspn(release, "\n"), release));
    else if (said)
        fail(finding, arena_printf(&finding->arena, "'%s' is no nvcc", nvcc->path), GET_TOOLKIT);
}

/* Gives the source's path; its object's is that with ".o" added. */
static const char *compile_probe(struct finding *finding, const struct nvcc *compiler,
                                 const char *const *env, const char *fix)
{
    struct arena *arena = &finding->arena;
    struct err err;
    long long now = clock_wall_ms();
    const char *source = arena_printf(arena, "%s/doctor-%lld.cu", finding->patient->scratch, now);
    const char *const *argv =
        STRS(compiler->name, "-c", source, "-o", arena_printf(arena, "%s.o", source));
    if (!file_replace(source, span_of(arena_printf(arena, probe_source, now)), 0600, &err))
        fail(finding, err.text, "make room there, or set TMPDIR");
    else if (run(finding, (struct proc){ compiler->path, argv, env }, fix))
        return source;
    return NULL;
}

static void check_host_compiler(struct finding *finding)
{
    BUF(object);
    struct err err;
    const char *source = compile_probe(finding, &finding->patient->nvcc, NULL, GET_COMPILER);
    /* A C library may declare functions that an older toolkit declares in another way. */
    if (!source && strstr(finding->detail, "bits/mathcalls.h"))
        finding->fix = "use a newer toolkit, since this one does not know this system's C library; "
                       "see 'rnvcc toolchain list'";
    if (!source)
        return;
    if (!file_read(arena_printf(&finding->arena, "%s.o", source), &object, &err)) {
        fail(finding, err.text, GET_TOOLKIT);
        return;
    }
    const char *mark = memmem(object.at, object.n, COMPILER_MARK, strlen(COMPILER_MARK));
    pass(finding, mark ? arena_strdup(&finding->arena, mark + strlen(COMPILER_MARK)) : "it works");
}

static void check_login(struct finding *finding)
{
    struct patient *patient = finding->patient;
    struct arena *arena = &finding->arena;
    struct err err;
    const char *text = settings_join_text(&patient->settings, arena);
    const char *source =
        env_value("RNVCC_JOIN") ? "RNVCC_JOIN" : settings_login_file(&patient->settings, arena);
    if (!text)
        fail(finding, "there is no farm",
             "join one with 'rnvcc login', or start one here with 'rnvcc up'");
    else if (!join_parse(span_of(text), arena, &patient->join, &err))
        fail(finding, arena_printf(arena, "%s: %s", source, err.text),
             "copy the whole join string again, into 'rnvcc login' or RNVCC_JOIN");
    else
        pass(finding, arena_printf(arena, "%s, from %s", patient->join.url, source));
}

/* One request serves the next checks too: its error says how far it came. */
static void check_network(struct finding *finding)
{
    struct patient *patient = finding->patient;
    SCOPED(farm_release) struct farm *farm = farm_new(&patient->join);
    int64_t began_ms = clock_ms();
    patient->status = farm_get_json(farm, "/v1/status", &patient->refusal);
    patient->asked_ms = clock_wall_ms();
    enum err_code code = patient->status ? ERR_NONE : patient->refusal.code;
    patient->refusal.code = code;
    if (code == ERR_VERSION)
        fail(finding, patient->refusal.text, "install the same release of rnvcc as the farm has");
    else if (code && code != ERR_UNTRUSTED && code != ERR_TOKEN && code != ERR_FORBIDDEN)
        fail(finding, patient->refusal.text, CHECK_ROUTE);
    else
        pass(finding, arena_printf(&finding->arena, "it answered in %lld ms",
                                   (long long)(clock_ms() - began_ms)));
}

static void check_certificate(struct finding *finding)
{
    const struct patient *patient = finding->patient;
    if (patient->refusal.code == ERR_UNTRUSTED)
        fail(finding, patient->refusal.text,
             "check this machine's date, and that no proxy opens TLS; or else " NEW_JOIN);
    else
        pass(finding, digest_is_set(&patient->join.pin) ? "signed by the CA in the join string"
                                                        : "signed by a CA of this system");
}

static void check_token(struct finding *finding)
{
    const struct patient *patient = finding->patient;
    const json_t *token = json_object_get(patient->status, "token");
    const char *detail =
        arena_printf(&finding->arena, "'%s' has the role %s", json_member_text(token, "name"),
                     json_member_text(token, "role"));
    if (patient->refusal.code)
        fail(finding, patient->refusal.text, NEW_JOIN);
    else if (text_is(json_member_text(token, "role"), "worker"))
        fail(finding, detail, "log in with a join string that was made with '--role client'");
    else
        pass(finding, arena_printf(&finding->arena, "%s, in team %s", detail,
                                   json_member_text(token, "team")));
}

static void check_clock(struct finding *finding)
{
    const struct patient *patient = finding->patient;
    long long theirs = json_member_number(patient->status, "time");
    long long ahead = theirs > 0 ? patient->asked_ms / 1000 - theirs : 0;
    const char *detail = arena_printf(&finding->arena, "%lld s %s the server's", llabs(ahead),
                                      ahead < 0 ? "behind" : "ahead of");
    if (theirs <= 0)
        warn(finding, "the server does not tell its time", "upgrade the server");
    else if (llabs(ahead) > MOST_SKEW_S)
        fail(finding, detail,
             "set the clock that is wrong: 'sudo timedatectl set-ntp true', or in WSL2 "
             "'sudo hwclock -s'");
    else
        pass(finding, llabs(ahead) > 1 ? detail : "the same as the server's");
}

static void check_workers(struct finding *finding)
{
    size_t i, matching = 0;
    long long slots = 0;
    const json_t *worker, *workers = json_object_get(finding->patient->status, "workers");
    json_array_foreach (workers, i, worker)
        if (text_is(json_member_text(worker, "processor"), machine_processor())) {
            matching++;
            slots += json_member_number(worker, "slots");
        }
    const char *detail =
        arena_printf(&finding->arena, "%zu of %zu for %s, with %lld slots", matching,
                     json_array_size(workers), machine_processor(), slots);
    if (matching)
        pass(finding, detail);
    else
        fail(finding, json_array_size(workers) ? detail : "the farm has none for your team",
             arena_printf(&finding->arena,
                          "start rnvcc-worker on an %s machine; until then compiles run here",
                          machine_processor()));
}

static const char *fix_for(enum reason reason)
{
    if (reason == REASON_NO_WORKER)
        return "run a worker without --own-tools-only, or give one your nvcc and host compiler "
               "with --toolchain";
    if (reason == REASON_OPAQUE_TOOL)
        return "name the host compiler itself, not a script or a launcher, in NVCC_CCBIN";
    if (reason == REASON_FARM_DOWN)
        return "run 'rnvcc down' to restart the agent, and try again";
    return "see 'rnvcc explain', and the logs of the server and the workers";
}

static void check_probe(struct finding *finding)
{
    struct arena *arena = &finding->arena;
    const char *wrapper = path_sibling(arena, "rnvcc");
    struct strs env = env_current(arena);
    env_set(arena, &env, "RNVCC_FALLBACK", "never");
    env_set(arena, &env, NVCC_CALLERS, NULL);
    int64_t began_ms = clock_ms();
    compile_probe(finding, &(struct nvcc){ wrapper, wrapper }, env.at, fix_for(REASON_NONE));
    const char *took = arena_printf(arena, "a worker compiled a kernel in %.1f s",
                                    (double)(clock_ms() - began_ms) / 1000);
    struct journal journal = journal_read(&finding->patient->settings, arena);
    struct journal_entry call = { .route = ROUTE_FAILED, .detail = "" };
    EACH (entry, &journal)
        if (strstr(entry->files, finding->patient->scratch))
            call = *entry;
    const char *why = arena_printf(arena, "%s%s%s", reason_table[call.reason].sentence,
                                   *call.detail ? ": " : "", call.detail);
    if (finding->verdict)
        finding->fix = fix_for(call.reason);
    else if (call.route != ROUTE_REMOTE)
        fail(finding, arena_printf(arena, "no worker took part; %s", why), fix_for(call.reason));
    else if (call.reason)
        warn(finding, arena_printf(arena, "a stage stayed here; %s", why), fix_for(call.reason));
    else
        pass(finding, took);
}

const struct check checks[CHECKS] = {
    [CHECK_SETTINGS] = { "settings", check_settings, 0, CHECK_HOME },
    [CHECK_FOLDERS] = { "folders", check_folders, 1U << CHECK_SETTINGS, CHECK_HOME },
    [CHECK_TOOLKIT] = { "toolkit", check_toolkit, 1U << CHECK_SETTINGS, GET_TOOLKIT },
    [CHECK_HOST_COMPILER] = { "host-compiler", check_host_compiler, 1U << CHECK_TOOLKIT,
                              GET_COMPILER },
    [CHECK_LOGIN] = { "login", check_login, 1U << CHECK_SETTINGS, CHECK_HOME },
    [CHECK_NETWORK] = { "network", check_network, 1U << CHECK_LOGIN, CHECK_ROUTE },
    [CHECK_CERTIFICATE] = { "certificate", check_certificate, 1U << CHECK_NETWORK },
    [CHECK_TOKEN] = { "token", check_token, 1U << CHECK_CERTIFICATE },
    [CHECK_CLOCK] = { "clock", check_clock, 1U << CHECK_TOKEN },
    [CHECK_WORKERS] = { "workers", check_workers, 1U << CHECK_TOKEN },
    [CHECK_PROBE] = { "probe", check_probe,
                      1U << CHECK_FOLDERS | 1U << CHECK_HOST_COMPILER | 1U << CHECK_WORKERS,
                      "see 'rnvcc status' for a queue; on a slow link the first compile, which "
                      "sends your tools, needs a larger --timeout" },
};
