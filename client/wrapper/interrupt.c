#include "wrapper/interrupt.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"
#include "base/thread.h"
#include <signal.h>
#include <unistd.h>

enum { REMOVE_ATTEMPTS = 20, SETTLE_MS = 10 };

static pthread_mutex_t hold = PTHREAD_MUTEX_INITIALIZER;
static bool is_watching;

static void *watch(void *scratch)
{
    int number = stop_signals_wait();
    pthread_mutex_lock(&hold);
    proc_kill_all(number);
    /* A tool that is on its way out may still write a file. */
    for (int i = 0; i < REMOVE_ATTEMPTS && access(scratch, F_OK) == 0; i++) {
        clock_sleep_ms(SETTLE_MS);
        dir_remove(scratch);
    }
    stop_signals_unblock();
    raise(number);
    _exit(128 + number);
}

void interrupt_watch(const char *scratch)
{
    is_watching = true;
    stop_signals_block();
    thread_detach(watch, (void *)scratch);
}

void interrupt_hold(void)
{
    if (is_watching)
        pthread_mutex_lock(&hold);
    else
        stop_signals_block();
}

void interrupt_allow(void)
{
    if (is_watching)
        pthread_mutex_unlock(&hold);
    else
        stop_signals_unblock();
}
