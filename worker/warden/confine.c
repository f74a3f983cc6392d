#include "confine.h"
#include "base/file.h"
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The system's headers may be older than the kernel. */
enum {
    FIRST_RIGHTS = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1,
    RIGHT_TO_MOVE = 1 << 13,
    RIGHT_TO_TRUNCATE = 1 << 14,
    SCOPE_SOCKETS_AND_SIGNALS = 3,
    RIGHTS_TO_READ = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
    RIGHTS_TO_RUN = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE
};
struct ruleset {
    uint64_t files, network, scopes;
};

static uint64_t all_rights(const struct order *order)
{
    return FIRST_RIGHTS | (order->landlock_abi >= 2 ? RIGHT_TO_MOVE : 0) |
           (order->landlock_abi >= 3 ? RIGHT_TO_TRUNCATE : 0);
}

static int new_rules(const struct order *order)
{
    struct ruleset handled = { all_rights(order),
                               .scopes = order->landlock_abi >= 6 ? SCOPE_SOCKETS_AND_SIGNALS : 0 };
    return (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
}

static bool allow(int rules, const char *path, uint64_t rights)
{
    struct stat status;
    FD(fd, open(path, O_PATH | O_CLOEXEC));
    if (fd < 0 || fstat(fd, &status) < 0)
        return false;
    struct landlock_path_beneath_attr rule = {
        S_ISDIR(status.st_mode) ? rights : rights & ~LANDLOCK_ACCESS_FS_READ_DIR, fd
    };
    return syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

int confine_rules_for_job(const struct order *order)
{
    int rules = new_rules(order);
    if (rules >= 0 && !allow(rules, order->loader, RIGHTS_TO_RUN))
        fd_close(&rules);
    return rules;
}

bool confine_by(int rules)
{
    return syscall(SYS_landlock_restrict_self, rules, 0) == 0;
}

static bool allow_order(int rules, const struct order *order)
{
    ARENA(arena);
    const uint64_t to_write = RIGHTS_TO_READ | LANDLOCK_ACCESS_FS_WRITE_FILE;
    bool ok = allow(rules, order->root, RIGHTS_TO_READ) &&
              allow(rules, order->loader, RIGHTS_TO_RUN) && allow(rules, "/proc", to_write);
    EACH (dir, &order->writable)
        ok = ok && allow(rules, arena_printf(&arena, "%s%s", order->root, *dir), all_rights(order));
    EACH (mount, &order->mounts)
        ok = ok &&
             (mount->kind == MOUNT_PROCESSES ||
              allow(rules, mount->source, mount->kind == MOUNT_DEVICE ? to_write : RIGHTS_TO_READ));
    return ok;
}

bool confine_warden(const struct order *order, struct err *err)
{
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
    FD(rules, new_rules(order));
    /* With no new privileges, not even root gets its capabilities back from an exec. */
    return (rules >= 0 && allow_order(rules, order) &&
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
            syscall(SYS_capset, &header, none) == 0 && confine_by(rules)) ||
           err_errno(err, "cannot confine itself with Landlock");
}
