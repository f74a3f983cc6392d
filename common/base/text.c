#include "base/text.h"
#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct span span_of(const char *text)
{
    return (struct span){ text, strlen(text) };
}

struct span span_copy(struct arena *arena, struct span span)
{
    return (struct span){ arena_copy(arena, span.at, span.n), span.n };
}

bool span_equal(struct span a, struct span b)
{
    return a.n == b.n && (!a.n || memcmp(a.at, b.at, a.n) == 0);
}

bool span_starts(struct span span, const char *prefix)
{
    size_t n = strlen(prefix);
    return span.n >= n && span_equal((struct span){ span.at, n }, span_of(prefix));
}

bool span_ends(struct span span, const char *suffix)
{
    size_t n = strlen(suffix);
    return span.n >= n && memcmp(span.at + span.n - n, suffix, n) == 0;
}

bool span_contains(struct span span, const char *needle)
{
    return span.n && memmem(span.at, span.n, needle, strlen(needle));
}

struct span span_trim(struct span span)
{
    while (span.n && isspace((unsigned char)span.at[0]))
        span.at++, span.n--;
    while (span.n && isspace((unsigned char)span.at[span.n - 1]))
        span.n--;
    return span;
}

struct span span_without_bom(struct span span)
{
    return span_starts(span, "\xef\xbb\xbf") ? (struct span){ span.at + 3, span.n - 3 } : span;
}

bool span_next_line(struct span *rest, struct span *line)
{
    if (!rest->n)
        return false;
    const char *newline = memchr(rest->at, '\n', rest->n);
    *line = (struct span){ rest->at, newline ? (size_t)(newline + 1 - rest->at) : rest->n };
    rest->at += line->n;
    rest->n -= line->n;
    return true;
}

void buf_release(struct buf *buf)
{
    free(buf->at);
    *buf = (struct buf){ 0 };
}

char *buf_reserve(struct buf *buf, size_t size)
{
    if (buf->room <= buf->n + size) {
        buf->room = buf->n * 2 + size + 64;
        buf->at = must_have(realloc(buf->at, buf->room));
    }
    return buf->at + buf->n;
}

void buf_commit(struct buf *buf, size_t size)
{
    buf->n += size;
    buf->at[buf->n] = '\0';
}

void buf_add(struct buf *buf, const void *bytes, size_t size)
{
    char *end = buf_reserve(buf, size);
    if (size)
        memcpy(end, bytes, size);
    buf_commit(buf, size);
}

void buf_add_span(struct buf *buf, struct span span)
{
    buf_add(buf, span.at, span.n);
}

void buf_add_text(struct buf *buf, const char *text)
{
    buf_add_span(buf, span_of(text));
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int size = vasprintf(&text, format, args);
    va_end(args);
    buf_add(buf, must_have(size < 0 ? NULL : text), (size_t)size);
    free(text);
}

struct span buf_span(const struct buf *buf)
{
    return (struct span){ buf->at ? buf->at : "", buf->n };
}

void strs_add(struct arena *arena, struct strs *strs, const char *text)
{
    *LIST_ADD(arena, strs) = text;
}

void strs_add_all(struct arena *arena, struct strs *strs, const char *const *texts)
{
    for (; texts && *texts; texts++)
        strs_add(arena, strs, *texts);
}

struct strs strs_with(struct arena *arena, const struct strs *words, size_t place, const char *word)
{
    struct strs longer = { 0 };
    for (size_t i = 0; i < words->n; i++) {
        if (i == place)
            strs_add(arena, &longer, word);
        strs_add(arena, &longer, words->at[i]);
    }
    return longer;
}

bool strs_has(const struct strs *strs, const char *text)
{
    EACH (item, strs)
        if (text_is(*item, text))
            return true;
    return false;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void strs_sort(struct strs *strs)
{
    if (strs->n)
        qsort(strs->at, strs->n, sizeof *strs->at, compare_texts);
}

struct strs strs_split(struct arena *arena, const char *text, char separator)
{
    struct strs pieces = { 0 };
    for (;;) {
        const char *end = strchrnul(text, separator);
        strs_add(arena, &pieces, arena_copy(arena, text, (size_t)(end - text)));
        if (!*end)
            return pieces;
        text = end + 1;
    }
}

char *strs_join(struct arena *arena, const struct strs *strs, const char *separator)
{
    BUF(joined);
    EACH (item, strs) {
        buf_add_text(&joined, item == strs->at ? "" : separator);
        buf_add_text(&joined, *item);
    }
    return arena_copy(arena, joined.at, joined.n);
}

bool text_is(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

bool text_starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends(const char *text, const char *suffix)
{
    return span_ends(span_of(text), suffix);
}

bool text_matches(const char *text, const char *const *choices)
{
    for (; choices && *choices; choices++) {
        size_t n = strlen(*choices);
        if (n && (*choices)[n - 1] == '*' ? strncmp(text, *choices, n - 1) == 0
                                          : text_is(text, *choices))
            return true;
    }
    return false;
}

bool text_to_size(const char *text, uint64_t *size)
{
    static const char units[] = "KMGT";
    char *end;
    errno = 0;
    *size = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || errno)
        return false;
    if (!*end)
        return true;
    const char *unit = strchr(units, toupper((unsigned char)*end));
    return unit && text_matches(end + 1, STRS("", "B", "b", "iB")) &&
           !__builtin_mul_overflow(*size, 1ULL << (10 * (unit - units + 1)), size);
}

char *text_lower(struct arena *arena, const char *text)
{
    char *copy = arena_strdup(arena, text);
    for (char *at = copy; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}
