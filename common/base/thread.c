#include "base/thread.h"
#include <signal.h>

static sigset_t stop_signals;

pthread_t thread_start(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument) != 0)
        must_have(NULL);
    return thread;
}

void thread_detach(void *(*run)(void *), void *argument)
{
    pthread_detach(thread_start(run, argument));
}

void thread_each(void *(*run)(void *), void *items, size_t n, size_t item_size)
{
    ARENA(arena);
    pthread_t *threads = NEW(&arena, pthread_t, n);
    for (size_t i = 1; i < n; i++)
        threads[i] = thread_start(run, (char *)items + i * item_size);
    if (n)
        run(items);
    for (size_t i = 1; i < n; i++)
        pthread_join(threads[i], NULL);
}

pthread_mutex_t *mutex_lock(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

void mutex_unlock(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

bool cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline_ms)
{
    struct timespec deadline = { deadline_ms / 1000, deadline_ms % 1000 * 1000000 };
    return pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &deadline) == 0;
}

void stop_signals_block(void)
{
    static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };
    sigemptyset(&stop_signals);
    for (size_t i = 0; i < COUNT(numbers); i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&stop_signals, numbers[i]);
    }
    pthread_sigmask(SIG_BLOCK, &stop_signals, NULL);
}

void stop_signals_unblock(void)
{
    pthread_sigmask(SIG_UNBLOCK, &stop_signals, NULL);
}

int stop_signals_wait(void)
{
    int number = SIGTERM;
    sigwait(&stop_signals, &number);
    return number;
}
