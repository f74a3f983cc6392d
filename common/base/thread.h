/* thread.h: threads and locks. */
#pragma once
#include "base/arena.h"
#include <pthread.h>

/* Failing to start a thread ends the process, as running out of memory does. */
pthread_t thread_start(void *(*run)(void *), void *argument);
void thread_detach(void *(*run)(void *), void *argument);
/* Calls `run` on each item, all at once, and waits for them. */
void thread_each(void *(*run)(void *), void *items, size_t n, size_t item_size);

/* Holds the mutex until the scope ends. */
#define LOCKED(mutex)                                                                              \
    SCOPED(mutex_unlock) __attribute__((unused)) pthread_mutex_t *held = mutex_lock(mutex)
pthread_mutex_t *mutex_lock(pthread_mutex_t *mutex);
void mutex_unlock(pthread_mutex_t **mutex);
/* Waits until signalled or until clock_ms() reaches the deadline; false at the deadline. */
bool cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline_ms);

/* Blocks SIGINT, SIGTERM and SIGHUP here and in later threads; ignored ones stay ignored. */
void stop_signals_block(void);
void stop_signals_unblock(void);
/* Waits for one of them. */
int stop_signals_wait(void);
