#include "sandbox.h"
#include "base/clock.h"
#include "base/env.h"
#include "net/log.h"
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { MEASURE_MS = 100, MEASURE_DISK_MS = 500, MOST_OPEN_FILES = 1024 };

static const struct sandbox_kind *const kinds[] = { &sandbox_bubblewrap, &sandbox_landlock };
static const char *const devices[] = { "/dev/null", "/dev/zero", "/dev/urandom" };

static bool fits(const struct sandbox_kind *kind, const char *choice)
{
    return text_is(choice, "auto") || text_is(choice, kind->name);
}

bool sandbox_is_choice(const char *name)
{
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (fits(kinds[i], name))
            return true;
    return false;
}

bool sandbox_init(struct sandbox *sandbox, const char *choice, struct arena *arena,
                  const char *data_dir, struct err *err)
{
    struct strs refusals = { 0 };
    for (size_t i = 0; i < COUNT(kinds); i++) {
        if (!fits(sandbox->kind = kinds[i], choice))
            continue;
        if (sandbox->kind->open(sandbox, arena, data_dir, err)) {
            LOG("sandbox", "kind", sandbox->kind->name, "passed_over",
                strs_join(arena, &refusals, ". "));
            return true;
        }
        strs_add(arena, &refusals, arena_strdup(arena, err->text));
    }
    return err_set(err, ERR_SYSTEM, "cannot sandbox: %s", strs_join(arena, &refusals, ". "));
}

struct usage {
    uint64_t processes, memory;
};

/* Without a cgroup of our own, which needs privileges, the process tree is what can be measured. */
static void measure(long pid, uint64_t most_processes, struct usage *usage)
{
    ARENA(arena);
    BUF(pages);
    struct err ignored;
    if (file_read(arena_printf(&arena, "/proc/%ld/statm", pid), &pages, &ignored))
        usage->memory +=
            strtoull(pages.at + strcspn(pages.at, " "), NULL, 10) * (uint64_t)getpagesize();
    usage->processes++;
    struct strs threads = dir_names(&arena, arena_printf(&arena, "/proc/%ld/task", pid));
    EACH (thread, &threads) {
        BUF(children);
        if (!file_read(arena_printf(&arena, "/proc/%ld/task/%s/children", pid, *thread), &children,
                       &ignored))
            continue;
        char *rest = children.at;
        for (long child; usage->processes <= most_processes && (child = strtol(rest, &rest, 10));)
            measure(child, most_processes, usage);
    }
}

struct supervision {
    const struct sandbox *sandbox;
    struct workspace *space;
    int64_t began_ms, measured_ms, disk_measured_ms;
    uint64_t peak_memory, taken;
    struct err verdict;
};

static bool within(struct supervision *run, uint64_t used, uint64_t limit, uint64_t unit,
                   const char *what)
{
    return used <= limit ||
           err_set(&run->verdict, ERR_LIMIT, "%s went past the limit of %llu %s",
                   tool_name(run->space->stage->tool), (unsigned long long)(limit / unit), what);
}

static bool supervise(void *context, const struct proc *proc, struct capture *capture)
{
    struct supervision *run = context;
    const struct sandbox *sandbox = run->sandbox;
    const struct limits *limits = &sandbox->limits;
    struct usage usage = { 0 };
    uint64_t disk = 0;
    int64_t now = clock_ms();
    uint64_t printed = run->taken + capture->out.n + capture->errors.n;
    if (sandbox->keep_going && !sandbox->keep_going(sandbox->context, run->space, capture))
        return err_set(&run->verdict, ERR_CANCELLED, "cancelled");
    run->taken = printed - capture->out.n - capture->errors.n;
    if (now - run->measured_ms >= MEASURE_MS) {
        run->measured_ms = now;
        measure(proc->pid, limits->processes, &usage);
        run->peak_memory = usage.memory > run->peak_memory ? usage.memory : run->peak_memory;
    }
    if (now - run->disk_measured_ms >= MEASURE_DISK_MS) {
        run->disk_measured_ms = now;
        disk = workspace_usage(run->space);
    }
    if (!within(run, usage.memory, limits->memory, 1 << 20, "MiB of memory")) {
        run->verdict.code = ERR_MEMORY;
        return false;
    }
    return within(run, (uint64_t)(now - run->began_ms), limits->seconds * 1000, 1000, "s") &&
           within(run, usage.processes, limits->processes, 1, "processes") &&
           within(run, disk, limits->disk, 1 << 20, "MiB of files") &&
           within(run, printed, limits->messages, 1 << 20, "MiB of messages");
}

bool sandbox_mount(struct sandbox *sandbox, struct workspace *space, enum mount_kind kind,
                   const char *source, const char *path, struct err *err)
{
    struct stat status;
    const char *real = source ? path_real(space->arena, source) : NULL;
    if (source && (!real || stat(real, &status) < 0))
        return err_errno(err, "cannot show '%s' to a job", source);
    *LIST_ADD(space->arena, &sandbox->mounts) = (struct mount){ kind, real, path };
    return workspace_reserve(space, path, !source || S_ISDIR(status.st_mode), err);
}

static bool prepare(struct sandbox *sandbox, struct workspace *space, struct launch *launch,
                    struct err *err)
{
    struct arena *arena = space->arena;
    /* The job gets this as PWD, and compilers record PWD if it names their directory. */
    launch->dir = env_get(&space->env, "PWD") ?: space->dir;
    launch->writable = env_copy(arena, &space->writable);
    strs_add_all(arena, &launch->command, sandbox->launcher.at);
    strs_add_all(arena, &launch->command, space->stage->argv.at);
    for (size_t i = 0; i < COUNT(devices); i++)
        if (!sandbox_mount(sandbox, space, MOUNT_DEVICE, devices[i], devices[i], err))
            return false;
    return sandbox->kind->prepare(sandbox, space, launch, err);
}

static void launch_release(struct launch *launch)
{
    for (size_t i = 0; i < COUNT(launch->proc.shared); i++)
        fd_close(&launch->proc.shared[i]);
}

bool sandbox_run(struct sandbox *sandbox, struct workspace *space, struct result *result,
                 struct err *err)
{
    CAPTURE(capture);
    FD(nothing, open("/dev/null", O_RDONLY | O_CLOEXEC));
    const struct proc_limit limits[] = { { RLIMIT_CORE, 0 },
                                         { RLIMIT_FSIZE, sandbox->limits.disk },
                                         { RLIMIT_NOFILE, MOST_OPEN_FILES } };
    SCOPED(launch_release)
    struct launch launch = { .proc = { .env = (const char *const[]){ NULL },
                                       .in = sandbox->input ? sandbox->input : nothing,
                                       .shared = { -1, -1 },
                                       .is_sealed = true,
                                       .own_session = true,
                                       .limits = limits,
                                       .limit_count = COUNT(limits) } };
    if (nothing < 0)
        return err_errno(err, "cannot prepare a sandbox");
    if (!prepare(sandbox, space, &launch, err))
        return false;
    int64_t now = clock_ms();
    struct supervision run = { sandbox, space, now, now, .disk_measured_ms = now };
    /* Only an early output, a program's output and a GPU's next job are waited for. */
    bool is_awaited = space->stage->tool == TOOL_CICC || stage_uses_gpu(space->stage);
    capture = (struct capture){ space->stage->terminal, supervise, &run,
                                .watch_ms = is_awaited ? 0 : MEASURE_MS };
    if (!proc_capture(&launch.proc, &capture, err))
        return false;
    bool job_ran = sandbox->kind->conclude(&launch, capture.status);
    if (run.verdict.code) {
        *err = run.verdict;
        return false;
    }
    struct span said = span_trim(buf_span(&capture.errors));
    *result = (struct result){ .ms = (uint64_t)(clock_ms() - now), .peak_memory = run.peak_memory };
    bool is_the_stages_fault =
        span_starts(said, "bwrap: execvp") || span_starts(said, "bwrap: Can't chdir");
    return job_ran ? workspace_collect(space, &capture, result, err)
                   : err_set(err, is_the_stages_fault ? ERR_INVALID : ERR_SYSTEM,
                             "the sandbox failed with status %d: %.*s", capture.status, (int)said.n,
                             said.at);
}
