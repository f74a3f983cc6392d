/* text.h: borrowed bytes, growing buffers and lists of strings. */
#pragma once
#include "base/arena.h"
#include <string.h>

struct span {
    const char *at;
    size_t n;
};
struct span span_of(const char *text);
struct span span_copy(struct arena *arena, struct span span);
bool span_equal(struct span a, struct span b);
bool span_starts(struct span span, const char *prefix);
bool span_ends(struct span span, const char *suffix);
bool span_contains(struct span span, const char *needle);
struct span span_trim(struct span span);
struct span span_without_bom(struct span span);
/* Moves the first line of `rest`, with its newline, into `line`. False at the end. */
bool span_next_line(struct span *rest, struct span *line);

/* Once anything was added, `at` ends in an extra NUL. */
struct buf {
    char *at;
    size_t n, room;
};
#define BUF(name) SCOPED(buf_release) struct buf name = { 0 }
void buf_release(struct buf *buf);
/* Makes room for `size` more bytes and gives their address; buf_commit counts them. */
char *buf_reserve(struct buf *buf, size_t size);
void buf_commit(struct buf *buf, size_t size);
void buf_add(struct buf *buf, const void *bytes, size_t size);
void buf_add_span(struct buf *buf, struct span span);
void buf_add_text(struct buf *buf, const char *text);
PRINTF_LIKE(2) void buf_printf(struct buf *buf, const char *format, ...);
struct span buf_span(const struct buf *buf);

/* Holds pointers, not copies. A list that is not empty serves as an argv. */
struct strs LIST_OF(const char *);
void strs_add(struct arena *arena, struct strs *strs, const char *text);
void strs_add_all(struct arena *arena, struct strs *strs, const char *const *texts);
#define STRS(...) ((const char *const[]){ __VA_ARGS__, NULL })
/* A copy with one more word, before the one at `place`. */
struct strs strs_with(struct arena *arena, const struct strs *words, size_t place,
                      const char *word);
bool strs_has(const struct strs *strs, const char *text);
void strs_sort(struct strs *strs);
/* Empty pieces are kept. */
struct strs strs_split(struct arena *arena, const char *text, char separator);
char *strs_join(struct arena *arena, const struct strs *strs, const char *separator);

bool text_is(const char *a, const char *b);
bool text_starts(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);
/* `choices` ends in NULL. A choice that ends in '*' is a prefix. */
bool text_matches(const char *text, const char *const *choices);
char *text_lower(struct arena *arena, const char *text);
/* Reads a whole number with an optional K, M, G or T (powers of 1024). */
bool text_to_size(const char *text, uint64_t *size);
