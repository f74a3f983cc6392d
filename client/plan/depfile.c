#include "plan/depfile.h"
#include "base/file.h"
#include "base/map.h"

static bool read_marker(struct span line, struct span *spelling)
{
    size_t at = 2;
    while (at < line.n && line.at[at] >= '0' && line.at[at] <= '9')
        at++;
    if (at == 2 || at + 2 >= line.n || line.at[1] != ' ' || line.at[at] != ' ' ||
        line.at[at + 1] != '"')
        return false;
    const char *start = line.at + at + 2, *end = memrchr(start, '"', line.n - at - 2);
    *spelling = (struct span){ start, end ? (size_t)(end - start) : 0 };
    return end;
}

bool marker_next(struct span *rest, struct span *spelling)
{
    for (struct span line; span_next_line(rest, &line);)
        if (line.at[0] == '#' && read_marker(line, spelling))
            return true;
    return false;
}

void markers_list(struct span text, struct arena *arena, struct marked_files *files)
{
    struct map named = { 0 }, entered = { 0 };
    struct span spelling, previous = { 0 };
    for (bool first = true; marker_next(&text, &spelling); previous = spelling, first = false) {
        struct span flags = { spelling.at + spelling.n,
                              (size_t)(text.at - spelling.at) - spelling.n };
        bool enters = first || span_starts(flags, "\" 1");
        if (span_starts(spelling, "<") || (!enters && span_equal(spelling, previous)))
            continue;
        if (map_mark(arena, enters ? &entered : &named, spelling) &&
            (enters || !map_get(&entered, spelling)))
            *LIST_ADD(arena, files) = (struct marked_file){ span_copy(arena, spelling).at, enters,
                                                            span_contains(flags, " 3") };
    }
}

const char *marked_file_path(const struct marked_file *file, struct arena *arena)
{
    char *path = arena_strdup(arena, file->spelling), *out = path;
    for (const char *at = file->spelling; *at; out++) {
        if (*at == '\\' && strspn(at + 1, "01234567") >= 3) {
            *out = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
            at += 4;
        } else {
            at += *at == '\\' && at[1];
            *out = *at++;
        }
    }
    *out = '\0';
    return path;
}

/* nvcc escapes spaces and nothing else, and takes a backslash for Windows's separator. */
static const char *rule_name(const char *spelling, struct arena *arena)
{
    BUF(name);
    for (const char *at = spelling; *at; at++) {
        bool is_backslash = text_starts(at, "\\\\");
        buf_add_span(&name, is_backslash ? span_of("/")
                            : *at == ' ' ? span_of("\\ ")
                                         : (struct span){ at, 1 });
        at += is_backslash;
    }
    return arena_copy(arena, name.at, name.n);
}

static void write_target(const struct args *args, const char *source, struct buf *out)
{
    const char *named = args->dependencies.target ? args->dependencies.target : args->output;
    const char *base = path_base(source), *dot = strrchr(base, '.');
    if (args->output_dir)
        buf_printf(out, "%s/", args->output_dir);
    if (named)
        buf_add_text(out, named);
    else
        buf_printf(out, "%.*s.o", (int)(dot ? (size_t)(dot - base) : strlen(base)), base);
}

void depfile_write(const struct args *args, const char *source, const struct marked_files *files,
                   struct buf *out)
{
    ARENA(arena);
    struct map listed = { 0 };
    struct strs names = { 0 };
    EACH (file, files)
        if (file->is_entered && !(file->is_system && args->dependencies.skip_system) &&
            map_mark(&arena, &listed, span_of(file->spelling)))
            strs_add(&arena, &names, rule_name(file->spelling, &arena));
    write_target(args, source, out);
    buf_printf(out, " : %s\n", strs_join(&arena, &names, " \\\n    "));
    for (size_t i = 1; args->dependencies.phony && i < names.n; i++)
        buf_printf(out, "\n%s:\n", names.at[i]);
}
