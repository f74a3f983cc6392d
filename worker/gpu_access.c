#include "gpu_access.h"
#include "base/env.h"
#include "cuda_path.h"

#define DRIVER_DIR "/.rnvcc/driver"
#define SANITIZER_DIR "/.rnvcc/sanitizer"

const char *gpu_access_find_sanitizer(struct arena *arena)
{
    const char *found = cuda_path_find(arena, "compute-sanitizer");
    const char *real = found ? path_real(arena, found) : NULL;
    /* The one in a toolkit's bin folder is a script that starts this one. */
    const char *beside = real
                             ? path_real(arena, path_join(arena, path_dir(arena, real),
                                                          "../compute-sanitizer/compute-sanitizer"))
                             : NULL;
    return beside ? beside : real;
}

static bool is_own_device(const struct gpu_access *access, const char *name)
{
    const char *number = name + strspn(name, "nvida");
    if (text_starts(name, "nvidia") && *number && !number[strspn(number, "0123456789")])
        return !*access->number || text_is(number, access->number);
    return text_matches(name, STRS("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "dxg"));
}

static bool add_sanitizer(const struct gpu_access *access, struct sandbox *sandbox,
                          struct workspace *space, struct err *err)
{
    const char *tool = space->stage->gpu.sanitizer;
    if (!tool || !*tool)
        return true;
    if (!access->sanitizer)
        return err_set(err, ERR_INVALID, "compute-sanitizer is not installed");
    strs_add_all(space->arena, &sandbox->launcher,
                 STRS(path_join(space->arena, SANITIZER_DIR, path_base(access->sanitizer)),
                      "--tool", tool, "--error-exitcode",
                      arena_printf(space->arena, "%d", SANITIZER_FOUND), "--report-api-errors",
                      "no", "--require-cuda-init", "no", "--print-limit", "10", "--show-backtrace",
                      "device"));
    return sandbox_mount(sandbox, space, MOUNT_READ, path_dir(space->arena, access->sanitizer),
                         SANITIZER_DIR, err);
}

bool gpu_access_grant(const struct gpu_access *access, struct sandbox *sandbox,
                      struct workspace *space, struct err *err)
{
    struct arena *arena = space->arena;
    struct strs devices = dir_names(arena, "/dev");
    const char *libraries = env_get(&space->env, "LD_LIBRARY_PATH");
    EACH (name, &devices) {
        const char *path = path_join(arena, "/dev", *name);
        if (is_own_device(access, *name) &&
            !sandbox_mount(sandbox, space, MOUNT_DEVICE, path, path, err))
            return false;
    }
    env_set(arena, &space->env, "CUDA_VISIBLE_DEVICES", access->uuid);
    /* Last, so that a program gets its own libraries wherever it brings them. */
    env_set(arena, &space->env, "LD_LIBRARY_PATH",
            libraries ? arena_printf(arena, "%s:" DRIVER_DIR, libraries) : DRIVER_DIR);
    env_set(arena, &space->env, "HOME", WORKSPACE_TEMPORARY);
    return sandbox_mount(sandbox, space, MOUNT_PROCESSES, NULL, "/proc", err) &&
           sandbox_mount(sandbox, space, MOUNT_SCRATCH, NULL, "/dev/shm", err) &&
           sandbox_mount(sandbox, space, MOUNT_READ, access->driver_dir, DRIVER_DIR, err) &&
           add_sanitizer(access, sandbox, space, err);
}
