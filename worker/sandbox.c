#include "sandbox.h"
#include "base/clock.h"
#include "base/env.h"
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { MEASURE_MS = 50, MEASURE_DISK_MS = 500, MOST_OPEN_FILES = 1024 };

static const char *const isolation[] = { "--unshare-all",     "--unshare-user",
                                         "--die-with-parent", "--new-session",
                                         "--hostname",        "rnvcc",
                                         "--cap-drop",        "ALL",
                                         "--clearenv",        NULL };
static const char *const devices[] = { "/dev/null", "/dev/zero", "/dev/urandom" };

static const char *advice(void)
{
    BUF(setting);
    struct err ignored;
    if (file_read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", &setting, &ignored) &&
        setting.at[0] == '1')
        return "AppArmor restricts user namespaces here: copy deploy/apparmor/rnvcc-bwrap to "
               "/etc/apparmor.d and run 'sudo systemctl reload apparmor'";
    return "it needs user namespaces: set the sysctl user.max_user_namespaces above 0, or in a "
           "container allow them (Docker: --security-opt seccomp=unconfined --security-opt "
           "apparmor=unconfined)";
}

bool sandbox_init(struct sandbox *sandbox, struct arena *arena, struct err *err)
{
    CAPTURE(capture);
    struct strs argv = { 0 };
    if (!(sandbox->bwrap = path_which(arena, "bwrap", getenv("PATH"))))
        return err_set(err, ERR_SYSTEM,
                       "cannot sandbox: bwrap is not in PATH; install the package bubblewrap");
    strs_add(arena, &argv, sandbox->bwrap);
    strs_add_all(arena, &argv, isolation);
    strs_add_all(arena, &argv, STRS("--ro-bind", "/", "/", "/bin/sh", "-c", ":"));
    if (!proc_capture(&(struct proc){ .argv = argv.at }, &capture, err))
        return false;
    struct span said = span_trim(buf_span(&capture.errors));
    return !capture.status ||
           err_set(err, ERR_SYSTEM, "cannot sandbox (%.*s): %s", (int)said.n, said.at, advice());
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
    return within(run, (uint64_t)(now - run->began_ms), limits->seconds * 1000, 1000, "s") &&
           within(run, usage.memory, limits->memory, 1 << 20, "MiB of memory") &&
           within(run, usage.processes, limits->processes, 1, "processes") &&
           within(run, disk, limits->disk, 1 << 20, "MiB of files") &&
           within(run, printed, limits->messages, 1 << 20, "MiB of messages");
}

bool sandbox_mount(struct sandbox *sandbox, struct workspace *space, const char *option,
                   const char *source, const char *path, struct err *err)
{
    struct stat status;
    strs_add_all(space->arena, &sandbox->mounts,
                 source ? STRS(option, source, path) : STRS(option, path));
    return workspace_reserve(
        space, path, !source || (stat(source, &status) == 0 && S_ISDIR(status.st_mode)), err);
}

/* Every mount point was made by the workspace and has no link in its path. */
static bool add_mounts(struct sandbox *sandbox, struct workspace *space, struct strs *argv,
                       struct err *err)
{
    struct arena *arena = space->arena;
    struct strs writable = env_copy(arena, &space->writable);
    strs_add(arena, &writable, WORKSPACE_TEMPORARY);
    strs_add_all(arena, argv, STRS("--ro-bind", space->root, "/"));
    EACH (dir, &writable)
        strs_add_all(arena, argv,
                     STRS("--bind", arena_printf(arena, "%s%s", space->root, *dir), *dir));
    for (size_t i = 0; i < COUNT(devices); i++)
        if (!sandbox_mount(sandbox, space, "--dev-bind", devices[i], devices[i], err))
            return false;
    strs_add_all(arena, argv, sandbox->mounts.at);
    return true;
}

static bool command_line(struct sandbox *sandbox, struct workspace *space, int status_fd,
                         struct strs *argv, struct err *err)
{
    struct arena *arena = space->arena;
    strs_add_all(arena, argv,
                 STRS(sandbox->bwrap, "--json-status-fd", arena_printf(arena, "%d", status_fd)));
    strs_add_all(arena, argv, isolation);
    if (!add_mounts(sandbox, space, argv, err))
        return false;
    /* As options, so that a stage's LD_PRELOAD never applies to bubblewrap itself. */
    EACH (entry, &space->env)
        if (**entry != '=' && strchr(*entry, '='))
            strs_add_all(arena, argv,
                         STRS("--setenv", env_name(arena, *entry), strchr(*entry, '=') + 1));
    /* bubblewrap sets PWD to this, and compilers record PWD if it names their directory. */
    strs_add_all(arena, argv, STRS("--chdir", env_get(&space->env, "PWD") ?: space->dir, "--"));
    strs_add_all(arena, argv, sandbox->launcher.at);
    strs_add_all(arena, argv, space->stage->argv.at);
    return true;
}

/* bubblewrap reports an exit code only if the tool really started. */
static bool tool_started(int status_fd, const struct capture *capture, struct err *err)
{
    VIEW(status);
    struct span said = span_trim(buf_span(&capture->errors));
    return (view_fd(&status, status_fd) && span_contains(status.bytes, "\"exit-code\"")) ||
           err_set(err, ERR_SYSTEM, "the sandbox did not start: %.*s", (int)said.n, said.at);
}

bool sandbox_run(struct sandbox *sandbox, struct workspace *space, struct result *result,
                 struct err *err)
{
    CAPTURE(capture);
    struct strs argv = { 0 };
    FD(status_fd, file_in_memory("status", span_of("")));
    FD(nothing, open("/dev/null", O_RDONLY | O_CLOEXEC));
    if (status_fd < 0 || nothing < 0)
        return err_errno(err, "cannot prepare a sandbox");
    if (!command_line(sandbox, space, status_fd, &argv, err))
        return false;
    const struct proc_limit limits[] = { { RLIMIT_CORE, 0 },
                                         { RLIMIT_FSIZE, sandbox->limits.disk },
                                         { RLIMIT_NOFILE, MOST_OPEN_FILES } };
    struct proc proc = { .argv = argv.at,
                         .env = (const char *const[]){ NULL },
                         .in = sandbox->input ? sandbox->input : nothing,
                         .shared = { status_fd },
                         .own_session = true,
                         .limits = limits,
                         .limit_count = COUNT(limits) };
    int64_t now = clock_ms();
    struct supervision run = { sandbox, space, now, now, .disk_measured_ms = now };
    capture = (struct capture){ space->stage->terminal, supervise, &run, { 0 }, { 0 }, 0 };
    if (!proc_capture(&proc, &capture, err))
        return false;
    if (run.verdict.code) {
        *err = run.verdict;
        return false;
    }
    *result = (struct result){ .ms = (uint64_t)(clock_ms() - now), .peak_memory = run.peak_memory };
    return tool_started(status_fd, &capture, err) &&
           workspace_collect(space, &capture, result, err);
}
