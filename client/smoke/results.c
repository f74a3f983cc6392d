#include "smoke/results.h"
#include "ctl/command.h"
#include "gpu/name.h"

enum { NAME_WIDTH = 44 };

static bool has_passed(const json_t *test)
{
    return json_is_true(json_object_get(test, "passed"));
}

size_t results_count_failures(const json_t *results)
{
    size_t i, failures = 0;
    const json_t *test;
    json_array_foreach (json_object_get(results, "tests"), i, test)
        failures += !has_passed(test);
    return failures;
}

static bool was_launched(const json_t *results, const json_t *kernel)
{
    size_t i;
    const json_t *test;
    json_array_foreach (json_object_get(results, "tests"), i, test)
        if (text_is(json_member_text(test, "symbol"), json_member_text(kernel, "symbol")))
            return true;
    return false;
}

/* The wrong elements, and what the kernel and the sanitizer printed. */
static void write_details(const json_t *test, struct buf *out)
{
    size_t i;
    const json_t *wrong;
    json_array_foreach (json_object_get(test, "wrong"), i, wrong)
        buf_printf(out, "%s[%lld] is %s, expected %s\n", json_member_text(wrong, "buffer"),
                   json_member_number(wrong, "index"), json_member_text(wrong, "got"),
                   json_member_text(wrong, "expected"));
    buf_add_text(out, json_member_text(test, "printed"));
    buf_add_text(out, json_member_text(test, "sanitizer"));
}

static void print_test(struct arena *arena, const json_t *test)
{
    BUF(details);
    const json_t *time = json_object_get(test, "median_us");
    printf("%s %s (%s:%lld)", has_passed(test) ? "PASS" : "FAIL", json_member_text(test, "kernel"),
           json_member_text(test, "file"), json_member_number(test, "line"));
    if (!has_passed(test))
        printf(": %s: %s", json_member_text(test, "cause"),
               command_printable(arena, json_member_text(test, "message")));
    else if (json_is_number(time))
        printf(": %.1f us", json_number_value(time));
    putchar('\n');
    write_details(test, &details);
    for (struct span rest = buf_span(&details), line; span_next_line(&rest, &line);)
        printf("     %s\n", command_printable(
                                arena, arena_copy(arena, line.at, line.n - span_ends(line, "\n"))));
}

void results_print(const json_t *results)
{
    ARENA(arena);
    size_t i, unlaunched = 0, failures = results_count_failures(results);
    const json_t *item, *tests = json_object_get(results, "tests");
    printf("%s, driver %s\n\n%-*s %5s %7s %7s %7s %8s\n",
           command_printable(&arena, json_member_text(results, "gpu")),
           command_printable(&arena, json_member_text(results, "driver")), NAME_WIDTH, "kernel",
           "regs", "shared", "local", "const", "threads");
    json_array_foreach (json_object_get(results, "kernels"), i, item) {
        bool launched = was_launched(results, item);
        unlaunched += !launched;
        printf("%-*s %5lld %7lld %7lld %7lld %8lld%s\n", NAME_WIDTH,
               command_printable(&arena,
                                 name_shorten(&arena, json_member_text(item, "name"), NAME_WIDTH)),
               json_member_number(item, "registers"), json_member_number(item, "shared_bytes"),
               json_member_number(item, "local_bytes"), json_member_number(item, "constant_bytes"),
               json_member_number(item, "max_threads"), launched ? "" : "  loaded only");
    }
    putchar('\n');
    json_array_foreach (tests, i, item)
        print_test(&arena, item);
    printf("%zu passed, %zu failed, %zu kernels loaded but not run\n",
           json_array_size(tests) - failures, failures, unlaunched);
}

static const char *escaped(struct arena *arena, const char *text)
{
    BUF(out);
    for (; *text; text++) {
        if (strchr("<>&\"\n", *text))
            buf_printf(&out, "&#%d;", *text);
        else
            buf_add(&out, (unsigned char)*text < ' ' ? " " : text, 1);
    }
    return arena_copy(arena, out.at, out.n);
}

static void write_case(struct arena *arena, const json_t *test, struct buf *out)
{
    BUF(details);
    write_details(test, &details);
    buf_printf(out, "    <testcase classname=\"%s\" name=\"%s (line %lld)\" time=\"%.9f\">",
               escaped(arena, json_member_text(test, "file")),
               escaped(arena, json_member_text(test, "kernel")), json_member_number(test, "line"),
               json_number_value(json_object_get(test, "median_us")) / 1e6);
    if (!has_passed(test))
        buf_printf(out, "<failure type=\"%s\" message=\"%s\">%s</failure>",
                   escaped(arena, json_member_text(test, "cause")),
                   escaped(arena, json_member_text(test, "message")),
                   escaped(arena, buf_span(&details).at));
    buf_add_text(out, "</testcase>\n");
}

void results_write_junit(const json_t *results, struct buf *out)
{
    ARENA(arena);
    BUF(cases);
    size_t i, skipped = 0;
    const json_t *item, *tests = json_object_get(results, "tests");
    const char *file = escaped(&arena, json_member_text(results, "file"));
    json_array_foreach (tests, i, item)
        write_case(&arena, item, &cases);
    json_array_foreach (json_object_get(results, "kernels"), i, item)
        if (!was_launched(results, item)) {
            skipped++;
            buf_printf(&cases,
                       "    <testcase classname=\"%s\" name=\"%s\"><skipped message=\"loaded, but "
                       "no test launches it\"/></testcase>\n",
                       file, escaped(&arena, json_member_text(item, "name")));
        }
    buf_printf(out,
               "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
               "  <testsuite name=\"%s\" tests=\"%zu\" failures=\"%zu\" skipped=\"%zu\">\n"
               "    <properties><property name=\"gpu\" value=\"%s\"/><property name=\"driver\" "
               "value=\"%s\"/></properties>\n"
               "%s  </testsuite>\n</testsuites>\n",
               file, json_array_size(tests) + skipped, results_count_failures(results), skipped,
               escaped(&arena, json_member_text(results, "gpu")),
               escaped(&arena, json_member_text(results, "driver")), buf_span(&cases).at);
}
