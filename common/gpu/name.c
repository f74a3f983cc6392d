#include "gpu/name.h"
#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdlib.h>

#define STATIC_PREFIX "__nv_static_"
#define ANONYMOUS "(anonymous namespace)"
/* The demangler's stack grows with the symbol, and a short symbol can stand for an endless name. */
enum { LONGEST_SYMBOL = 12 << 10, LONGEST_NAME = 1 << 20, DEEPEST_SHOWN = 6 };

struct demangling {
    struct buf *name;
    jmp_buf too_long;
};

static void add_part(const char *part, size_t size, void *context)
{
    struct demangling *demangling = context;
    if (demangling->name->n > LONGEST_NAME)
        longjmp(demangling->too_long, 1);
    buf_add(demangling->name, part, size);
}

static bool demangle(const char *symbol, struct buf *name)
{
    struct demangling demangling = { name };
    if (setjmp(demangling.too_long))
        return false;
    /* Its own limit refuses symbols over 1 KiB, which template libraries often have. */
    return cplus_demangle_v3_callback(symbol, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
                                      add_part, &demangling);
}

/* Separable code puts "__nv_static_LENGTH_MODULE_" before a static kernel's symbol. */
static const char *without_module(const char *symbol)
{
    char *end;
    if (!text_starts(symbol, STATIC_PREFIX))
        return symbol;
    size_t length = strtoul(symbol + strlen(STATIC_PREFIX), &end, 10), left = strlen(end);
    return left > 2 && length < left - 2 && end[length + 1] == '_' ? end + length + 2 : symbol;
}

const char *name_demangle(struct arena *arena, const char *symbol)
{
    BUF(name);
    symbol = without_module(symbol);
    return strlen(symbol) <= LONGEST_SYMBOL && demangle(symbol, &name) && name.n
               ? arena_strdup(arena, name.at)
               : symbol;
}

static char *without_scopes(struct arena *arena, const char *name)
{
    char *out = arena_alloc(arena, strlen(name) + 1);
    size_t n = 0;
    while (*name) {
        size_t word = text_starts(name, ANONYMOUS) ? strlen(ANONYMOUS) : 0;
        while (isalnum((unsigned char)name[word]) || name[word] == '_')
            word++;
        if (word && text_starts(name + word, "::")) {
            name += word + 2;
            continue;
        }
        for (word = word ?: 1; word; word--)
            out[n++] = *name++;
    }
    return out;
}

/* Replaces what lies within more than `shown` pairs of the brackets with dots. */
static const char *folded(struct arena *arena, const char *name, const char *brackets, int shown)
{
    BUF(out);
    int depth = 0;
    for (const char *at = name; *at; at++) {
        depth -= *at == brackets[1] && depth;
        if (depth <= shown)
            buf_add(&out, at, 1);
        if (*at == brackets[0] && depth++ == shown && at[1] != brackets[1])
            buf_add_text(&out, "...");
    }
    return span_copy(arena, buf_span(&out)).at;
}

static const char *without_parameters(struct arena *arena, const char *name)
{
    size_t at = strlen(name);
    if (!text_ends(name, ")") || text_ends(name, "()"))
        return name;
    for (int depth = 0; at--;)
        if (!(depth += (name[at] == ')') - (name[at] == '(')))
            return arena_printf(arena, "%.*s(...)", (int)at, name);
    return name;
}

const char *name_shorten(struct arena *arena, const char *name, size_t width)
{
    if (strlen(name) > width)
        name = without_scopes(arena, name + (text_starts(name, "void ") ? strlen("void ") : 0));
    if (strlen(name) > width)
        name = without_parameters(arena, name);
    for (int shown = DEEPEST_SHOWN; shown && strlen(name) > width; shown--)
        name = folded(arena, name, "<>", shown);
    if (strlen(name) <= width)
        return name;
    size_t kept = width - strlen("...");
    while (kept && (name[kept] & 0xc0) == 0x80)
        kept--;
    return arena_printf(arena, "%.*s...", (int)kept, name);
}
