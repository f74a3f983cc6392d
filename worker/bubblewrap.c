/* The sandbox that is made of namespaces. */
#include "base/env.h"
#include "graph/traits.h"
#include "sandbox.h"
#include <stdlib.h>

static const char *const isolation[] = { "--unshare-all",     "--unshare-user",
                                         "--die-with-parent", "--new-session",
                                         "--hostname",        SANDBOX_HOST_NAME,
                                         "--cap-drop",        "ALL",
                                         "--clearenv",        NULL };
static const char *const mount_options[MOUNT_KINDS] = { [MOUNT_READ] = "--ro-bind",
                                                        [MOUNT_DEVICE] = "--dev-bind",
                                                        [MOUNT_PROCESSES] = "--proc",
                                                        [MOUNT_SCRATCH] = "--tmpfs" };

static const char *advice(void)
{
    BUF(setting);
    struct err ignored;
    if (file_read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", &setting, &ignored) &&
        setting.at[0] == '1')
        return "AppArmor restricts user namespaces here: install the profile that docs/deploy.md "
               "names";
    return "it needs user namespaces: set the sysctl user.max_user_namespaces above 0, or let the "
           "container make them";
}

static bool open_bubblewrap(struct sandbox *sandbox, struct arena *arena, const char *data_dir,
                            struct err *err)
{
    CAPTURE(capture);
    struct strs argv = { 0 };
    const char *bundled = path_sibling(arena, "rnvcc-bwrap");
    (void)data_dir;
    sandbox->program =
        path_is_program(bundled) ? bundled : path_which(arena, "bwrap", getenv("PATH"));
    if (!sandbox->program)
        return err_set(err, ERR_SYSTEM, "bwrap is not in PATH; install the package bubblewrap");
    strs_add(arena, &argv, sandbox->program);
    strs_add_all(arena, &argv, isolation);
    strs_add_all(arena, &argv,
                 STRS("--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ":"));
    if (!proc_capture(&(struct proc){ .argv = argv.at }, &capture, err))
        return false;
    struct span said = span_trim(buf_span(&capture.errors));
    if (capture.status)
        return err_set(err, ERR_SYSTEM, "bubblewrap fails (%.*s): %s",
                       said.n > 200 ? 200 : (int)said.n, said.at, advice());
    return syscall_filter_make(FILTER_IN_NAMESPACES, arena, &sandbox->filters[FILTER_IN_NAMESPACES],
                               err);
}

/* Every mount point was made by the workspace and has no link in its path. */
static void add_mounts(const struct sandbox *sandbox, const struct workspace *space,
                       const struct launch *launch, struct strs *argv)
{
    struct arena *arena = space->arena;
    strs_add_all(arena, argv, STRS("--ro-bind", space->root, "/"));
    EACH (dir, &launch->writable)
        strs_add_all(arena, argv,
                     STRS("--bind", arena_printf(arena, "%s%s", space->root, *dir), *dir));
    EACH (mount, &sandbox->mounts) {
        strs_add_all(arena, argv, STRS(mount_options[mount->kind], mount->source));
        strs_add(arena, argv, mount->path);
    }
}

static bool share(struct arena *arena, const char *option, struct span bytes, int *fd,
                  struct strs *argv, struct err *err)
{
    if ((*fd = file_in_memory(option, bytes)) < 0)
        return err_errno(err, "cannot prepare a sandbox");
    strs_add_all(arena, argv, STRS(option, arena_printf(arena, "%d", *fd)));
    return true;
}

static bool prepare(const struct sandbox *sandbox, struct workspace *space, struct launch *launch,
                    struct err *err)
{
    struct arena *arena = space->arena;
    struct strs argv = { 0 };
    int *shared = launch->proc.shared;
    strs_add(arena, &argv, sandbox->program);
    if (!share(arena, "--json-status-fd", span_of(""), &shared[0], &argv, err))
        return false;
    /* No list is known of all the calls that NVIDIA's driver may make. */
    if (!stage_uses_gpu(space->stage) &&
        !share(arena, "--seccomp", sandbox->filters[FILTER_IN_NAMESPACES], &shared[1], &argv, err))
        return false;
    strs_add_all(arena, &argv, isolation);
    add_mounts(sandbox, space, launch, &argv);
    /* As options, so that a stage's LD_PRELOAD never applies to bubblewrap itself. */
    EACH (entry, &space->env)
        if (**entry != '=' && strchr(*entry, '='))
            strs_add_all(arena, &argv,
                         STRS("--setenv", env_name(arena, *entry), strchr(*entry, '=') + 1));
    strs_add_all(arena, &argv, STRS("--chdir", launch->dir, "--"));
    strs_add_all(arena, &argv, launch->command.at);
    launch->proc.argv = argv.at;
    return true;
}

/* bubblewrap reports an exit code only if the tool really started. */
static bool conclude(const struct launch *launch, int status)
{
    VIEW(report);
    (void)status;
    return view_fd(&report, launch->proc.shared[0]) && span_contains(report.bytes, "\"exit-code\"");
}

const struct sandbox_kind sandbox_bubblewrap = { "bubblewrap", TRAIT_MOUNTS, open_bubblewrap,
                                                 prepare, conclude };
