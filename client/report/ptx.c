#include "report/ptx.h"
#include <ctype.h>

static bool is_word_letter(char letter)
{
    return isalnum((unsigned char)letter) || (letter && strchr("_$%.", letter));
}

static size_t length_through(struct span text, size_t from, const char *end)
{
    const char *found = memmem(text.at + from, text.n - from, end, strlen(end));
    return found ? (size_t)(found - text.at) + strlen(end) : text.n;
}

/* A word, a string or one sign; empty at the end. Comments and spaces are skipped. */
static struct span next_token(struct span *rest)
{
    while (rest->n) {
        struct span token = { rest->at, 1 };
        bool is_comment =
            *rest->at == '/' && (span_starts(*rest, "//") || span_starts(*rest, "/*"));
        if (is_comment)
            token.n = length_through(*rest, 2, rest->at[1] == '/' ? "\n" : "*/");
        else if (*rest->at == '"')
            token.n = length_through(*rest, 1, "\"");
        else if (is_word_letter(*rest->at))
            while (token.n < rest->n && is_word_letter(rest->at[token.n]))
                token.n++;
        *rest = (struct span){ rest->at + token.n, rest->n - token.n };
        if (!is_comment && !isspace((unsigned char)*token.at))
            return token;
    }
    return *rest;
}

static bool is(struct span token, const char *text)
{
    return span_equal(token, span_of(text));
}

/* The product of up to three numbers between commas. */
static int64_t read_product(struct span *rest)
{
    int64_t product = 1;
    for (int i = 0; i < 3; i++) {
        struct span token = next_token(rest), after = *rest;
        uint16_t factor = 0;
        for (size_t at = 0; at < token.n && isdigit((unsigned char)token.at[at]); at++)
            factor = (uint16_t)(factor * 10 + token.at[at] - '0');
        product *= factor;
        if (!is(next_token(&after), ","))
            break;
        *rest = after;
    }
    return product;
}

/* False if the entry is only declared here. */
static bool read_bounds(struct span *rest, struct kernel *kernel)
{
    kernel->min_blocks = 0;
    for (struct span token; (token = next_token(rest)).n && !is(token, ";");) {
        if (is(token, "{"))
            return true;
        if (is(token, ".maxntid"))
            kernel->max_threads = read_product(rest);
        else if (is(token, ".reqntid"))
            kernel->required_threads = read_product(rest);
        else if (is(token, ".minnctapersm"))
            kernel->min_blocks = read_product(rest);
        else if (is(token, ".pragma"))
            while ((token = next_token(rest)).n && !is(token, ";"))
                continue;
    }
    return false;
}

struct arch ptx_read(struct span text, struct arena *arena, struct kernels *kernels)
{
    struct arch arch = { 0 };
    for (struct span token; (token = next_token(&text)).n;) {
        if (is(token, ".target") && span_starts(token = next_token(&text), "sm_"))
            arch = arch_parse(span_copy(arena, token).at + strlen("sm_"));
        else if (is(token, ".entry") &&
                 !read_bounds(&text,
                              kernels_add(arena, kernels, next_token(&text), arch, CODE_PTX)))
            kernels->at[--kernels->n] = (struct kernel){ 0 };
    }
    return arch;
}
