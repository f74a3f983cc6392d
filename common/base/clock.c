#include "base/clock.h"
#include <unistd.h>

int64_t clock_ns_of(struct timespec time)
{
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static int64_t read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return clock_ns_of(now);
}

int64_t clock_ms(void)
{
    return read_ns(CLOCK_MONOTONIC) / 1000000;
}

int64_t clock_wall_ms(void)
{
    return read_ns(CLOCK_REALTIME) / 1000000;
}

int64_t clock_file_ns(void)
{
    return read_ns(CLOCK_REALTIME_COARSE);
}

int64_t clock_next_file_tick(void)
{
    int64_t now = read_ns(CLOCK_REALTIME);
    /* Bounded, because the clock may be set back meanwhile. */
    for (int i = 0; i < 100 && clock_file_ns() <= now; i++)
        usleep(250);
    return clock_file_ns();
}

void clock_sleep_ms(int64_t ms)
{
    nanosleep(&(struct timespec){ ms / 1000, ms % 1000 * 1000000 }, NULL);
}
