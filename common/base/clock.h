/* clock.h: time. */
#pragma once
#include <stdint.h>
#include <time.h>

/* For deadlines and durations. */
int64_t clock_ms(void);
/* Since 1970. */
int64_t clock_wall_ms(void);
int64_t clock_ns_of(struct timespec time);
/* The clock that stamps files, in nanoseconds since 1970. It moves in ticks of a few ms. */
int64_t clock_file_ns(void);
/* Waits until every file written so far is older than the returned file time. */
int64_t clock_next_file_tick(void);
void clock_sleep_ms(int64_t ms);
