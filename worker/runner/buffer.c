#include "buffer.h"
#include <math.h>

enum { FENCE_BYTES = 16 << 10, FENCE_FILL = 0xfb, MOST_SHOWN = 5 };
/* As floats the first is a NaN, which spreads if the kernel reads it. */
enum { FIRST_POISON = 0xff, SECOND_POISON = 0x7a };

static size_t whole_size(const struct buffer *buffer)
{
    return buffer->size + 2 * buffer->fence;
}

bool buffer_create(struct buffer *buffer, struct arena *arena, bool fenced, struct err *err)
{
    const struct argument *argument = buffer->argument;
    buffer->fence = fenced ? FENCE_BYTES : 0;
    buffer->size = argument->count * argument->type->size;
    if (!driver_ok(driver.cuMemAlloc(&buffer->base, whole_size(buffer)), err))
        return err_wrap(err, "cannot allocate '%s'", argument->name);
    buffer->address = buffer->base + buffer->fence;
    buffer->start = memset(arena_alloc(arena, whole_size(buffer)), FENCE_FILL, whole_size(buffer));
    buffer->now = arena_alloc(arena, whole_size(buffer));
    if (argument->is_output)
        buffer_poison(buffer, false);
    else
        series_fill(&argument->start, argument->type, argument->count,
                    buffer->start + buffer->fence);
    return true;
}

void buffer_release(struct buffer *buffer)
{
    if (buffer->base)
        driver.cuMemFree(buffer->base);
}

void buffer_poison(struct buffer *buffer, bool second)
{
    memset(buffer->start + buffer->fence, second ? SECOND_POISON : FIRST_POISON, buffer->size);
}

bool buffer_upload(const struct buffer *buffer, struct err *err)
{
    return driver_ok(driver.cuMemcpyHtoD(buffer->base, buffer->start, whole_size(buffer)), err);
}

bool buffer_upload_fences(const struct buffer *buffer, struct err *err)
{
    return driver_ok(driver.cuMemcpyHtoD(buffer->base, buffer->start, buffer->fence), err) &&
           driver_ok(
               driver.cuMemcpyHtoD(buffer->address + buffer->size, buffer->start, buffer->fence),
               err);
}

bool buffer_download(struct buffer *buffer, struct err *err)
{
    return driver_ok(driver.cuMemcpyDtoH(buffer->now, buffer->base, whole_size(buffer)), err);
}

bool buffer_check_fences(const struct buffer *buffer, struct err *err)
{
    const struct argument *argument = buffer->argument;
    long long size = (long long)argument->type->size;
    for (size_t i = 0; i < buffer->fence; i++) {
        size_t after = buffer->fence + buffer->size + i, before = buffer->fence - 1 - i;
        if (buffer->now[after] == buffer->start[after] &&
            buffer->now[before] == buffer->start[before])
            continue;
        long long index = buffer->now[after] != buffer->start[after]
                              ? (long long)(buffer->size + i) / size
                              : -1 - (long long)i / size;
        return err_set(err, ERR_INVALID, "the kernel wrote %s[%lld], but '%s' has %zu elements",
                       argument->name, index, argument->name, argument->count);
    }
    return true;
}

bool buffer_is_untouched(const struct buffer *buffer, size_t index)
{
    size_t size = buffer->argument->type->size, at = buffer->fence + index * size;
    return memcmp(buffer->now + at, buffer->start + at, size) == 0;
}

static bool is_close(number got, number wanted, const struct expectation *expectation)
{
    if (!isfinite(wanted) || !isfinite(got))
        return got == wanted || (isnan(got) && isnan(wanted));
    return fabsl(got - wanted) <= expectation->absolute + expectation->relative * fabsl(wanted);
}

/* As text, since JSON has no NaN and its readers round large integers. */
static json_t *show(const struct type *type, number value)
{
    int digits = type->kind != TYPE_FLOAT ? 20 : type->size == sizeof(double) ? 17 : 9;
    return json_sprintf("%.*Lg", digits, value);
}

bool buffer_check(const struct buffer *buffer, const struct expectation *expectation, json_t *wrong,
                  struct err *err)
{
    ARENA(arena);
    const struct argument *argument = buffer->argument;
    const struct type *type = argument->type;
    char *expected = arena_alloc(&arena, buffer->size);
    size_t count = 0;
    if (!expectation->only_finite)
        series_fill(&expectation->values, type, argument->count, expected);
    for (size_t i = 0; i < argument->count; i++) {
        number got = type_load(type, buffer->now + buffer->fence + i * type->size);
        number wanted = type_load(type, expected + i * type->size);
        if (!(expectation->only_finite ? isfinite(got) : is_close(got, wanted, expectation)) &&
            count++ < MOST_SHOWN)
            json_array_append_new(
                wrong,
                json_pack("{s:o,s:I,s:o,s:o}", "buffer", json_text(argument->name), "index",
                          (json_int_t)i, "got", show(type, got), "expected",
                          expectation->only_finite ? json_string("finite") : show(type, wanted)));
    }
    return !count || err_set(err, ERR_INVALID, "%zu of the %zu elements of '%s' are %s", count,
                             argument->count, argument->name,
                             expectation->only_finite ? "not finite" : "wrong");
}
