/* buffer.h: a test's buffer on the GPU, between two fences, with a copy here to look at. */
#pragma once
#include "driver.h"
#include "gpu/description.h"
#include "net/json.h"

struct buffer {
    const struct argument *argument;
    size_t fence, size;
    char *start, *now; /* each with both fences */
    device_address base, address;
};

/* Without `fenced`, the allocation is exact, so that a sanitizer sees every overrun. */
bool buffer_create(struct buffer *buffer, struct arena *arena, bool fenced, struct err *err);
void buffer_release(struct buffer *buffer);
/* An output is filled with one of two poisons, so that a value that looks like one can be told. */
void buffer_poison(struct buffer *buffer, bool second);
bool buffer_upload(const struct buffer *buffer, struct err *err);
/* Leaves the contents unset, so that a sanitizer sees a read of them. */
bool buffer_upload_fences(const struct buffer *buffer, struct err *err);
bool buffer_download(struct buffer *buffer, struct err *err);

bool buffer_check_fences(const struct buffer *buffer, struct err *err);
/* Whether the element is still as it was uploaded. */
bool buffer_is_untouched(const struct buffer *buffer, size_t index);
/* Adds the first wrong elements to `wrong`. */
bool buffer_check(const struct buffer *buffer, const struct expectation *expectation, json_t *wrong,
                  struct err *err);
