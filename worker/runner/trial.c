#include "trial.h"
#include "base/clock.h"
#include "buffer.h"
#include <stdlib.h>
#include <unistd.h>

enum { FEWEST_TIMINGS = 3, MOST_TIMINGS = 21, TIMING_MS = 10, SPIN_MS = 2 };

struct trial {
    struct arena arena;
    const struct smoke_test *test;
    const struct kernel *kernel;
    const char *sanitizer;
    struct LIST_OF(struct buffer) buffers; /* one for each argument; a scalar's is empty */
    void **parameters;
    void *began, *ended; /* events */
    json_t *wrong;
    float median_ms;
    const char *cause;
    struct err err;
};

/* The first cause stands. */
static bool blame(struct trial *trial, bool ok, const char *cause)
{
    if (!ok && !trial->cause)
        trial->cause = cause;
    return ok;
}

static bool check_parameters(struct trial *trial)
{
    const struct smoke_test *test = trial->test;
    const size_t *sizes = trial->kernel->parameter_sizes.at;
    if (trial->kernel->parameter_sizes.n != test->arguments.n)
        return err_set(&trial->err, ERR_INVALID,
                       "the kernel takes %zu arguments, but the test gives %zu",
                       trial->kernel->parameter_sizes.n, test->arguments.n);
    EACH (argument, &test->arguments) {
        size_t given = argument->count ? sizeof(device_address) : argument->type->size;
        if (*sizes++ != given)
            return err_set(&trial->err, ERR_INVALID,
                           "the kernel's parameter for '%s' has %zu bytes, but %s has %zu",
                           argument->name, sizes[-1],
                           argument->count ? "a buffer's address" : argument->type->name, given);
    }
    return true;
}

static bool prepare(struct trial *trial)
{
    const struct smoke_test *test = trial->test;
    struct err *err = &trial->err;
    size_t n = trial->buffers.n = test->arguments.n;
    trial->buffers.at = NEW(&trial->arena, struct buffer, n);
    trial->parameters = NEW(&trial->arena, void *, n);
    for (size_t i = 0; i < n; i++) {
        struct buffer *buffer = &trial->buffers.at[i];
        buffer->argument = &test->arguments.at[i];
        trial->parameters[i] = &buffer->address;
        if (!buffer->argument->count)
            series_fill(&buffer->argument->start, buffer->argument->type, 1, &buffer->address);
        else if (!buffer_create(buffer, &trial->arena, !text_is(trial->sanitizer, "memcheck"), err))
            return false;
    }
    return (!test->shared_bytes ||
            driver_ok(driver.cuFuncSetAttribute(trial->kernel->handle, FUNCTION_MOST_DYNAMIC_SHARED,
                                                (int)test->shared_bytes),
                      err) ||
            err_wrap(err, "cannot have %u bytes of dynamic shared memory", test->shared_bytes)) &&
           driver_ok(driver.cuEventCreate(&trial->began, 0), err) &&
           driver_ok(driver.cuEventCreate(&trial->ended, 0), err);
}

static bool await_end(struct trial *trial)
{
    int64_t seconds = (int64_t)trial->test->seconds * (*trial->sanitizer ? SANITIZER_SLOWDOWN : 1),
            began = clock_ms();
    int result;
    while ((result = driver.cuEventQuery(trial->ended)) == CUDA_NOT_READY) {
        if (clock_ms() - began > seconds * 1000)
            return blame(
                trial,
                err_set(&trial->err, ERR_LIMIT,
                        "CUDA_ERROR_LAUNCH_TIMEOUT: the kernel was still running after %lld s",
                        (long long)seconds),
                "timeout");
        if (clock_ms() - began > SPIN_MS)
            usleep(200);
    }
    /* This also prints what the kernel printed. */
    int synchronised = driver.cuCtxSynchronize();
    return driver_ok(result ? result : synchronised, &trial->err);
}

/* Every launch starts from the same contents, since a kernel may work in place. */
static bool launch(struct trial *trial)
{
    const struct smoke_test *test = trial->test;
    const unsigned *grid = test->grid, *block = test->block;
    struct err *err = &trial->err;
    EACH (buffer, &trial->buffers) {
        bool stays_unset = buffer->argument->is_output && text_is(trial->sanitizer, "initcheck");
        if (buffer->base && !(stays_unset ? buffer_upload_fences : buffer_upload)(buffer, err))
            return false;
    }
    if (!driver_ok(driver.cuEventRecord(trial->began, NULL), err))
        return false;
    if (!driver_ok(driver.cuLaunchKernel(trial->kernel->handle, grid[0], grid[1], grid[2], block[0],
                                         block[1], block[2], test->shared_bytes, NULL,
                                         trial->parameters, NULL),
                   err))
        return err_wrap(err, "the launch of %u x %u x %u threads a block failed", block[0],
                        block[1], block[2]);
    return driver_ok(driver.cuEventRecord(trial->ended, NULL), err) && await_end(trial);
}

static bool launch_and_look(struct trial *trial)
{
    if (!launch(trial))
        return false;
    EACH (buffer, &trial->buffers)
        if (buffer->base && !buffer_download(buffer, &trial->err))
            return false;
    EACH (buffer, &trial->buffers)
        if (!blame(trial, buffer_check_fences(buffer, &trial->err), "overrun"))
            return false;
    return true;
}

/* An element that still has the poison may have been given that very value, so it counts as
 * unwritten only if it also keeps a second poison. Leaves the buffer with a whole result. */
static bool check_written(struct trial *trial, struct buffer *buffer)
{
    ARENA(arena);
    size_t n = buffer->argument->count, count = 0, first = 0;
    bool *suspects = NEW(&arena, bool, n);
    for (size_t i = 0; i < n; i++)
        count += suspects[i] = buffer_is_untouched(buffer, i);
    if (!count)
        return true;
    buffer_poison(buffer, true);
    if (!launch_and_look(trial))
        return false;
    count = 0;
    for (size_t i = 0; i < n; i++)
        if (suspects[i] && buffer_is_untouched(buffer, i) && !count++)
            first = i;
    return !count ||
           blame(trial,
                 err_set(&trial->err, ERR_INVALID,
                         "%zu of the %zu elements of '%s' were not written; the first is %s[%zu]",
                         count, n, buffer->argument->name, buffer->argument->name, first),
                 "unwritten");
}

static bool check_results(struct trial *trial)
{
    EACH (buffer, &trial->buffers)
        if (buffer->argument->is_output && !text_is(trial->sanitizer, "initcheck") &&
            !check_written(trial, buffer))
            return false;
    EACH (expectation, &trial->test->expectations)
        if (!buffer_check(&trial->buffers.at[expectation->argument], expectation, trial->wrong,
                          &trial->err))
            return blame(trial, false, "wrong-result");
    return true;
}

static int by_value(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

/* The checked launch was the warm-up. */
static bool measure(struct trial *trial)
{
    float times[MOST_TIMINGS];
    size_t n = 0;
    for (int64_t deadline = clock_ms() + TIMING_MS;
         n < FEWEST_TIMINGS || (n < MOST_TIMINGS && clock_ms() < deadline); n++)
        if (!launch(trial) ||
            !driver_ok(driver.cuEventElapsedTime(&times[n], trial->began, trial->ended),
                       &trial->err))
            return false;
    qsort(times, n, sizeof *times, by_value);
    trial->median_ms = times[n / 2];
    return true;
}

/* What the kernel has printed since the last look. Standard output is a file of our own. */
static json_t *take_printed(void)
{
    char text[16 << 10];
    fflush(stdout);
    ssize_t size = pread(STDOUT_FILENO, text, sizeof text, 0);
    if (size > 0 && (ftruncate(STDOUT_FILENO, 0) < 0 || lseek(STDOUT_FILENO, 0, SEEK_SET) < 0))
        size = 0;
    return json_span((struct span){ text, size > 0 ? strnlen(text, (size_t)size) : 0 });
}

json_t *trial_run(const struct smoke_test *test, const struct kernels *kernels,
                  const char *sanitizer, bool *is_fatal)
{
    struct trial trial = {
        .test = test, .sanitizer = sanitizer, .wrong = json_array(), .median_ms = -1
    };
    trial.kernel = kernel_find(kernels, test->kernel, &trial.err);
    bool ok = blame(&trial, trial.kernel && check_parameters(&trial), "description") &&
              prepare(&trial) && launch_and_look(&trial);
    json_t *printed = take_printed();
    ok =
        blame(&trial, ok && check_results(&trial) && (*sanitizer || measure(&trial)), "cuda-error");
    json_decref(take_printed());
    *is_fatal = text_matches(trial.cause ? trial.cause : "", STRS("timeout", "cuda-error"));
    /* Freeing would wait for a kernel that never ends. */
    if (!*is_fatal)
        EACH (buffer, &trial.buffers)
            buffer_release(buffer);
    arena_release(&trial.arena);
    return json_pack("{s:o,s:b,s:o,s:o,s:o,s:o,s:o}", "symbol",
                     json_text(trial.kernel ? trial.kernel->symbol : NULL), "passed", ok, "cause",
                     json_text(trial.cause), "message", json_text(ok ? NULL : trial.err.text),
                     "wrong", trial.wrong, "median_us",
                     trial.median_ms < 0 ? json_null() : json_real(trial.median_ms * 1000.0),
                     "printed", printed);
}
