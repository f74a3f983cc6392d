#include "base/machine.h"
#include "base/file.h"
#include <sched.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/utsname.h>
#include <unistd.h>

/* The lowest value of a cgroup v2 limit, from this process's group up to the root. A limit that
 * has a second number, as cpu.max does, is divided by it. */
static uint64_t cgroup_limit(const char *name, uint64_t limit)
{
    ARENA(arena);
    BUF(groups);
    struct err ignored;
    const char *line =
        file_read("/proc/self/cgroup", &groups, &ignored) ? strstr(groups.at, "0::/") : NULL;
    if (!line)
        return limit;
    for (char *group = arena_copy(&arena, line + 3, strcspn(line + 3, "\n"));;
         group = path_dir(&arena, group)) {
        BUF(text);
        if (file_read(arena_printf(&arena, "/sys/fs/cgroup%s/%s", group, name), &text, &ignored)) {
            char *end;
            uint64_t value = strtoull(text.at, &end, 10), period = strtoull(end, NULL, 10);
            value = period ? (value + period - 1) / period : value;
            limit = value && value < limit ? value : limit;
        }
        if (text_is(group, "/"))
            return limit;
    }
}

unsigned machine_cores(void)
{
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    return (unsigned)cgroup_limit("cpu.max", (uint64_t)cores);
}

uint64_t machine_memory(void)
{
    return cgroup_limit("memory.max",
                        (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE));
}

const char *machine_processor(void)
{
    return (const char *)getauxval(AT_PLATFORM); // NOLINT(performance-no-int-to-ptr)
}

const char *machine_name(struct arena *arena)
{
    struct utsname names;
    uname(&names);
    return arena_strdup(arena, names.nodename);
}
