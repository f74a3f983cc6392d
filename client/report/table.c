#include "report/table.h"
#include "base/map.h"
#include "ctl/command.h"
#include "gpu/name.h"
#include "report/rows.h"
#include <sys/ioctl.h>
#include <unistd.h>

#define ROW_FORMAT "    %-12s %4s %6s %6s %5s %11s %4s %7s %6s %5s  %s\n"
enum { USUAL_WIDTH = 100, LEAST_WIDTH = 60, ROOM_FOR_INDENT_AND_COUNT = 8 };

struct printer {
    struct arena *arena;
    size_t name_width;
    struct map labels; /* by full name */
    struct map uses;   /* how many names were shortened to each text */
};

static struct printer printer_for(struct arena *arena, int stream, bool full_names)
{
    struct winsize size;
    size_t width = ioctl(stream, TIOCGWINSZ, &size) == 0 && size.ws_col >= LEAST_WIDTH
                       ? size.ws_col
                       : USUAL_WIDTH;
    return (struct printer){ arena, full_names ? SIZE_MAX : width - ROOM_FOR_INDENT_AND_COUNT };
}

/* Names that differ only in what was left out get a count. */
static const char *label_of(struct printer *printer, const json_t *row)
{
    struct arena *arena = printer->arena;
    const char *name = json_member_text(row, "name"),
               *label = map_get(&printer->labels, span_of(name));
    if (label)
        return label;
    label = command_printable(arena, name_shorten(arena, name, printer->name_width));
    size_t *uses = map_get(&printer->uses, span_of(label)) ?: NEW(arena, size_t, 1);
    map_put(arena, &printer->uses, span_of(label), uses);
    if (++*uses > 1)
        label = arena_printf(arena, "%s #%zu", label, *uses);
    map_put(arena, &printer->labels, span_of(name), label);
    return label;
}

static const char *cell(struct arena *arena, const json_t *object, const char *key)
{
    return figure_text(arena, json_object_get(object, key));
}

static const char *bounds_cell(struct arena *arena, const json_t *bounds)
{
    if (json_object_get(bounds, "required_threads"))
        return arena_printf(arena, "=%s", cell(arena, bounds, "required_threads"));
    if (json_object_get(bounds, "min_blocks"))
        return arena_printf(arena, "%s,%s", cell(arena, bounds, "max_threads"),
                            cell(arena, bounds, "min_blocks"));
    return json_object_size(bounds) ? cell(arena, bounds, "max_threads") : "-";
}

static void print_row(const json_t *row)
{
    ARENA(arena);
    const char *code = json_member_text(row, "code"), *limiter = json_member_text(row, "limiter");
    const char *remark = text_is(code, "unlinked") ? "(not linked)"
                         : text_is(code, "ptx")    ? "(PTX only)"
                         : *limiter                ? limiter
                                                   : "?";
    printf(
        ROW_FORMAT,
        arena_printf(&arena, "%s%s", json_member_text(row, "arch"),
                     text_is(code, "assembled") ? " (PTX)" : ""),
        cell(&arena, row, "registers"), cell(&arena, row, "shared_bytes"),
        cell(&arena, row, "constant_bytes"), cell(&arena, row, "stack_bytes"),
        arena_printf(&arena, "%s/%s", cell(&arena, row, "spill_store_bytes"),
                     cell(&arena, row, "spill_load_bytes")),
        cell(&arena, row, "barriers"), bounds_cell(&arena, json_object_get(row, "launch_bounds")),
        arena_printf(&arena, "%s%s", cell(&arena, row, "occupancy_percent"), *limiter ? "%" : ""),
        cell(&arena, row, "block_size"), remark);
}

static bool differs(const json_t *a, const json_t *b, const char *key)
{
    return !json_equal(json_object_get(a, key), json_object_get(b, key));
}

static void print_rows(struct printer *printer, const json_t *rows)
{
    const json_t *previous = NULL;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (differs(previous, row, "file")) {
            printf("%s%s\n", i ? "\n" : "",
                   command_printable(printer->arena, json_member_text(row, "file")));
            printf(ROW_FORMAT, "arch", "regs", "shared", "const", "stack", "spill st/ld", "bars",
                   "bounds", "occup.", "block", "limited by");
        }
        if (differs(previous, row, "file") || differs(previous, row, "symbol"))
            printf("  %s\n", label_of(printer, row));
        print_row(row);
        previous = row;
    }
    if (!previous)
        puts("No kernels.");
}

/* Prints the kernel's name, unless the item before it in the list is about the same one. */
static void print_remark(struct printer *printer, FILE *stream, const json_t *list, size_t i,
                         const char *remark)
{
    const json_t *item = json_array_get(list, i),
                 *previous = i ? json_array_get(list, i - 1) : NULL;
    if (!*json_member_text(item, "name")) {
        fprintf(stream, "  %s\n", remark);
        return;
    }
    if (differs(previous, item, "name") || differs(previous, item, "file"))
        fprintf(stream, "  %s\n", label_of(printer, item));
    fprintf(stream, "    %-12s %s\n",
            command_printable(printer->arena, json_member_text(item, "arch")), remark);
}

static void print_difference(struct printer *printer, const json_t *difference)
{
    struct arena *arena = printer->arena;
    const json_t *changes = json_object_get(difference, "changed");
    printf("\nAgainst the baseline: %lld matched, %zu added, %zu removed; changed figures: %zu\n",
           json_member_number(difference, "matched"),
           json_array_size(json_object_get(difference, "added")),
           json_array_size(json_object_get(difference, "removed")), json_array_size(changes));
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const json_t *change = json_array_get(changes, i);
        print_remark(
            printer, stdout, changes, i,
            arena_printf(arena, "%s %s -> %s%s", json_member_text(change, "figure"),
                         cell(arena, change, "before"), cell(arena, change, "after"),
                         json_is_true(json_object_get(change, "worse")) ? " (worse)" : ""));
    }
    for (const char *const *kind = STRS("added", "removed"); *kind; kind++)
        for (size_t i = 0; i < json_array_size(json_object_get(difference, *kind)); i++)
            print_remark(printer, stdout, json_object_get(difference, *kind), i, *kind);
}

void table_print(const json_t *report, bool full_names)
{
    ARENA(arena);
    struct printer printer = printer_for(&arena, STDOUT_FILENO, full_names);
    print_rows(&printer, json_object_get(report, "kernels"));
    if (json_object_get(report, "difference"))
        print_difference(&printer, json_object_get(report, "difference"));
}

void table_print_breaches(const json_t *breaches, bool full_names)
{
    ARENA(arena);
    struct printer printer = printer_for(&arena, STDERR_FILENO, full_names);
    fflush(stdout);
    fputs("\nOver budget:\n", stderr);
    for (size_t i = 0; i < json_array_size(breaches); i++)
        print_remark(&printer, stderr, breaches, i,
                     json_member_text(json_array_get(breaches, i), "message"));
}
