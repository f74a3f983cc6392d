#include "wrapper/slots.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/machine.h"
#include <fcntl.h>
#include <unistd.h>

enum { SLOT_MEMORY = 1 << 30, LINE_BYTE = 0, RETRY_MS = 2, MOST_LOCAL_JOBS = 1024 };

struct slots slots_open(const struct settings *settings, struct arena *arena)
{
    struct err ignored;

    uint64_t count = setting_number(settings, SET_LOCAL_JOBS);
    if (!count) {
        uint64_t by_memory = machine_memory() / SLOT_MEMORY + 1, cores = machine_cores();
        count = cores < by_memory ? cores : by_memory;
    }
    dir_make(settings->run_dir, 0700, &ignored);

    return (
        struct slots){ arena_printf(arena, "%s/slots-%s", settings->run_dir, machine_name(arena)),
                       count < MOST_LOCAL_JOBS ? (unsigned)count : MOST_LOCAL_JOBS };
}

static int open_locks(const struct slots *slots)
{
    int fd = open(slots->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return fd >= 0 ? fd : open("/dev/null", O_RDONLY | O_CLOEXEC);
}

int slots_join_line(const struct slots *slots)
{
    int fd = open_locks(slots);
    fd_lock_byte(fd, LINE_BYTE, true);
    return fd;
}

int slots_try(const struct slots *slots)
{
    int fd = open_locks(slots);
    for (off_t slot = 1; slot <= slots->count; slot++)
        if (fd_lock_byte(fd, LINE_BYTE + slot, false))
            return fd;
    fd_close(&fd);
    return -1;
}

int slots_wait(const struct slots *slots)
{
    int fd;
    while ((fd = slots_try(slots)) < 0)
        clock_sleep_ms(RETRY_MS);
    return fd;
}
