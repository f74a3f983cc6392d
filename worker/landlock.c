/* The sandbox that needs no namespaces: rnvcc-warden, with Landlock and seccomp. */
#include "base/embed.h"
#include "base/env.h"
#include "sandbox.h"
#include <errno.h>
#include <linux/landlock.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

EMBED(loader_program, LOADER_PROGRAM_PATH)

static bool hand_over(const struct sandbox *sandbox, struct order order, struct arena *arena,
                      struct proc *proc, struct err *err)
{
    BUF(bytes);
    struct strs argv = { 0 };
    order.worker = (uint64_t)getpid();
    order.landlock_abi = sandbox->landlock_abi;
    order.loader = sandbox->loader;
    order_encode(&order, &bytes);
    if ((proc->shared[0] = file_in_memory("order", buf_span(&bytes))) < 0)
        return err_errno(err, "cannot prepare a sandbox");
    strs_add_all(arena, &argv, STRS(sandbox->program, arena_printf(arena, "%d", proc->shared[0])));
    proc->argv = argv.at;
    proc->kill_signal = SIGTERM;
    return true;
}

static bool try_shell(const struct sandbox *sandbox, const char *data_dir, struct err *err)
{
    ARENA(arena);
    CAPTURE(capture);
    struct proc proc = { .env = (const char *const[]){ NULL } };
    struct order order = { .filter = sandbox->filters[FILTER_WARDED],
                           .root = data_dir,
                           .dir = "/" };
    for (const char *const *dir = STRS("/bin", "/lib", "/lib64", "/usr"); *dir; dir++)
        if (path_real(&arena, *dir))
            *LIST_ADD(&arena, &order.mounts) =
                (struct mount){ MOUNT_READ, path_real(&arena, *dir), *dir };
    strs_add_all(&arena, &order.argv, STRS("/bin/sh", "-c", ":"));
    bool ran = hand_over(sandbox, order, &arena, &proc, err) && proc_capture(&proc, &capture, err);
    fd_close(&proc.shared[0]);
    struct span said = span_trim(buf_span(&capture.errors));
    return ran &&
           (!capture.status ||
            err_set(err, ERR_SYSTEM,
                    "Landlock fails with status %d (%.*s): it needs Linux 5.15, /proc, "
                    "kernel.yama.ptrace_scope below 2, and a --data folder where programs can run",
                    capture.status, said.n > 120 ? 120 : (int)said.n, said.at));
}

static bool open_landlock(struct sandbox *sandbox, struct arena *arena, const char *data_dir,
                          struct err *err)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (abi < 1)
        return err_set(err, ERR_SYSTEM, "Landlock is %s",
                       errno == EOPNOTSUPP
                           ? "turned off: add it to the kernel's boot option lsm="
                           : "absent: it needs Linux 5.15, and a container's seccomp profile must "
                             "allow the landlock calls");
    sandbox->landlock_abi = (uint64_t)abi;
    sandbox->program = path_sibling(arena, "rnvcc-warden");
    sandbox->loader = path_join(arena, data_dir, "loader");
    for (enum filter_use use = FILTER_WARDED; use <= FILTER_WARDED_GPU; use++)
        if (!syscall_filter_make(use, arena, &sandbox->filters[use], err))
            return false;
    return file_replace(sandbox->loader, loader_program(), 0500, err) &&
           try_shell(sandbox, data_dir, err);
}

/* What the stage put there goes, since it may be linked to the store. */
static bool make_scratch(struct workspace *space, const char *path, struct err *err)
{
    const char *real = arena_printf(space->arena, "%s%s", space->root, path);
    dir_remove(real);
    strs_add(space->arena, &space->writable, path);
    return dir_make(real, 0700, err);
}

static bool prepare(const struct sandbox *sandbox, struct workspace *space, struct launch *launch,
                    struct err *err)
{
    struct arena *arena = space->arena;
    struct order order = {
        .filter =
            sandbox->filters[stage_uses_gpu(space->stage) ? FILTER_WARDED_GPU : FILTER_WARDED],
        .root = space->root,
        .dir = launch->dir,
        .writable = env_copy(arena, &launch->writable),
        .argv = launch->command
    };
    EACH (mount, &sandbox->mounts) {
        if (mount->kind != MOUNT_SCRATCH)
            *LIST_ADD(arena, &order.mounts) = *mount;
        else if (make_scratch(space, mount->path, err))
            strs_add(arena, &order.writable, mount->path);
        else
            return false;
    }
    EACH (entry, &space->env)
        if (**entry != '=' && strchr(*entry, '='))
            env_set(arena, &order.env, env_name(arena, *entry), strchr(*entry, '=') + 1);
    env_set(arena, &order.env, "PWD", launch->dir);
    return hand_over(sandbox, order, arena, &launch->proc, err);
}

static bool conclude(const struct launch *launch, int status)
{
    VIEW(report);
    pid_t group = 0;
    if (view_fd(&report, launch->proc.shared[0]) && report.bytes.n == sizeof group)
        memcpy(&group, report.bytes.at, sizeof group);
    /* The warden itself was killed, so it could not end its job. */
    if (group > 1 && status < 0)
        kill(-group, SIGKILL);
    return group && status >= 0;
}

const struct sandbox_kind sandbox_landlock = { "landlock", NULL, open_landlock, prepare, conclude };
