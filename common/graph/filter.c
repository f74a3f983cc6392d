#include "graph/filter.h"

#define MARKER ".quad rnvcc_fatbin_goes_here"
#define DATA_LINE "\".quad "
#define DATA_LINE_END "\\n\"\n"
#define ARRAY "extern const unsigned long long fatbinData["

static bool is_line_marker(struct span line)
{
    return span_starts(line, "# ") && line.n > 2 && line.at[2] >= '0' && line.at[2] <= '9';
}

/* Lines that give no code and no message, so their number does not matter. */
static bool is_placeless(struct span line)
{
    return line.n == 1 || span_equal(line, span_of("#pragma GCC diagnostic pop\n"));
}

static bool line_number_is_reset(struct span rest)
{
    struct span line;
    while (span_next_line(&rest, &line))
        if (!is_placeless(line))
            return is_line_marker(line);
    return true;
}

/* Moves past the block's #endif and gives its number of lines; 0 if it is not a plain block. */
static size_t skip_block(struct span *rest)
{
    struct span line, ahead = *rest;
    for (size_t lines = 2; span_next_line(&ahead, &line); lines++) {
        if (span_equal(line, span_of("#endif\n"))) {
            *rest = ahead;
            return lines;
        }
        if (span_starts(line, "#if") || span_starts(line, "#el"))
            break;
    }
    return 0;
}

/* cudafe++ writes every string on one line, raw ones too, so no literal looks like a block. */
void filter_no_bodies(struct span text, struct buf *out)
{
    static const char opening[] = "\n#if 0\n";
    buf_reserve(out, text.n);
    for (const char *found; (found = memmem(text.at, text.n, opening, sizeof opening - 1));) {
        struct span rest = { found + sizeof opening - 1, 0 };
        rest.n = (size_t)(text.at + text.n - rest.at);
        size_t lines = skip_block(&rest);
        buf_add(out, text.at, (size_t)((lines ? found + 1 : rest.at) - text.at));
        for (size_t i = line_number_is_reset(rest) ? lines : 0; i < lines; i++)
            buf_add_text(out, "\n");
        text = rest;
    }
    buf_add_span(out, text);
}

static bool is_data(struct span line)
{
    return span_starts(line, DATA_LINE) && span_ends(line, DATA_LINE_END);
}

bool filter_hollow(struct span text, struct buf *out)
{
    size_t runs = 0;
    bool in_data = false;
    for (struct span line; span_next_line(&text, &line); in_data = is_data(line)) {
        if (span_starts(line, ARRAY)) {
            buf_add_text(out, ARRAY "1];\n");
        } else if (!is_data(line)) {
            buf_add_span(out, line);
        } else if (!in_data) {
            buf_add_text(out, "\"" MARKER DATA_LINE_END);
            runs++;
        }
    }
    return runs == 1;
}

bool filter_splice(struct span assembly, struct span fatbin_c, struct buf *out)
{
    static const char marker[] = MARKER "\n";
    const char *found = memmem(assembly.at, assembly.n, marker, sizeof marker - 1);
    if (!found)
        return false;
    struct span tail = { found + sizeof marker - 1, 0 };
    tail.n = (size_t)(assembly.at + assembly.n - tail.at);
    buf_reserve(out, assembly.n + fatbin_c.n);
    buf_add(out, assembly.at, (size_t)(found - assembly.at));
    for (struct span line; span_next_line(&fatbin_c, &line);)
        if (is_data(line)) {
            buf_add(out, line.at + 1, line.n - sizeof DATA_LINE_END);
            buf_add_text(out, "\n");
        }
    buf_add_span(out, tail);
    return !span_contains(tail, marker);
}

bool filter_stub_looks_complete(struct span tail)
{
    /* The space depends on whether the file instantiates templates. */
    bool has_last_function = span_contains(tail, "__sti____cudaRegisterAll(void) {") ||
                             span_contains(tail, "__sti____cudaRegisterAll(void){");
    return has_last_function && span_ends(tail, "#pragma GCC diagnostic pop\n");
}
