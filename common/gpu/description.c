#include "gpu/description.h"
#include "base/file.h"
#include "gpu/npy.h"
#include <math.h>
#include <stdlib.h>

#define SEPARATORS " \t\r\n,"
enum { DEFAULT_SECONDS = 10, MOST_ARGUMENTS = 512, MOST_TESTS = 4096 };
static const uint64_t most_buffer_bytes = 4ULL << 30;

struct parser {
    struct description *description;
    struct arena *arena;
    struct err *err;
    unsigned line;
    const char *rest; /* of the line */
    struct smoke_test *test;
};

#define REFUSE(parser, ...) err_set((parser)->err, ERR_INVALID, __VA_ARGS__)

/* "" at the end of the line, or at a '#'. A word in double quotes may have spaces. */
static const char *next_word(struct parser *parser)
{
    const char *start = parser->rest + strspn(parser->rest, SEPARATORS);
    bool quoted = *start == '"';
    size_t n = *start == '#' ? 0 : strcspn(start += quoted, quoted ? "\"\r\n" : SEPARATORS);
    parser->rest = start + n + (quoted && start[n] == '"');
    return arena_copy(parser->arena, start, n);
}

static bool to_number(const char *word, number *value)
{
    char *end;
    *value = strtold(word, &end);
    return end != word && text_matches(end, STRS("", "f"));
}

/* Reads numbers until a word that is none. */
static void read_numbers(struct parser *parser, struct series *series)
{
    const char *before = parser->rest;
    for (number value; to_number(next_word(parser), &value); before = parser->rest)
        *LIST_ADD(parser->arena, &series->numbers) = value;
    parser->rest = before;
}

static bool is_whole(number value, number least, number most)
{
    return value >= least && value <= most && value == floorl(value);
}

static bool read_wholes(struct parser *parser, const char *what, unsigned *values, size_t most,
                        unsigned least)
{
    struct series given = { 0 };
    read_numbers(parser, &given);
    if (!given.numbers.n || given.numbers.n > most)
        return REFUSE(parser, "'%s' takes %s", what,
                      most > 1 ? "one to three numbers" : "one number");
    for (size_t i = 0; i < most; i++) {
        number value = i < given.numbers.n ? given.numbers.at[i] : 1;
        if (!is_whole(value, least, INT32_MAX))
            return REFUSE(parser, "'%s' takes whole numbers from %u up, not %Lg", what, least,
                          value);
        values[i] = (unsigned)value;
    }
    return true;
}

static bool find_file(struct parser *parser, const char *name, struct span *bytes)
{
    VIEW(file);
    struct description *description = parser->description;
    EACH (known, &description->files)
        if (text_is(known->name, name)) {
            *bytes = known->bytes;
            return true;
        }
    if (!description->may_read_files)
        return REFUSE(parser, "'%s' was not sent", name);
    if (!view_open(&file,
                   path_join(parser->arena, path_dir(parser->arena, description->path), name),
                   parser->err))
        return false;
    *bytes = span_copy(parser->arena, file.bytes);
    *LIST_ADD(parser->arena, &description->files) = (struct data_file){ name, *bytes };
    return true;
}

static bool read_file_series(struct parser *parser, const struct argument *argument,
                             struct series *series)
{
    const char *name = next_word(parser);
    struct span bytes = { 0 };
    series->kind = SERIES_BYTES;
    if (!*name)
        return REFUSE(parser, "'file' takes the name of a .npy file");
    return find_file(parser, name, &bytes) &&
           (npy_read(bytes, argument->type, argument->count, &series->bytes, parser->err) ||
            err_wrap(parser->err, "%s", name));
}

static bool check_fit(struct parser *parser, const struct type *type, number value)
{
    return type_can_hold(type, value) ||
           REFUSE(parser, "%.20Lg does not fit the type %s", value, type->name);
}

static bool check_list(struct parser *parser, const struct argument *argument,
                       const struct series *series)
{
    size_t n = series->numbers.n, count = argument->count ? argument->count : 1;
    if (!n || count % n)
        return REFUSE(parser, "'%s' has %zu elements, which %zu values do not fill evenly",
                      argument->name, count, n);
    EACH (value, &series->numbers)
        if (!check_fit(parser, argument->type, *value))
            return false;
    return true;
}

static bool check_random(struct parser *parser, const struct type *type, struct series *series)
{
    if (series->numbers.n == 1) {
        *LIST_ADD(parser->arena, &series->numbers) = 0;
        *LIST_ADD(parser->arena, &series->numbers) = type->kind == TYPE_FLOAT ? 1 : 100;
    }
    const number *given = series->numbers.at;
    if (series->numbers.n != 3 || !is_whole(given[0], 0, 0x1p63L) || !(given[1] < given[2]))
        return REFUSE(parser, "'random' takes a whole SEED, and perhaps LOW and a larger HIGH");
    return check_fit(parser, type, given[1]) &&
           check_fit(parser, type, given[2] - (type->kind != TYPE_FLOAT));
}

static bool read_series(struct parser *parser, const char *kind, const struct argument *argument,
                        struct series *series)
{
    if (text_is(kind, "file"))
        return read_file_series(parser, argument, series);
    read_numbers(parser, series);
    if (text_matches(kind, STRS("constant", "values")))
        return check_list(parser, argument, series);
    series->kind = text_is(kind, "random") ? SERIES_RANDOM : SERIES_SEQUENCE;
    if (text_is(kind, "random"))
        return check_random(parser, argument->type, series);
    if (!text_is(kind, "sequence"))
        return REFUSE(parser, "expected constant, values, sequence, random or file, not '%s'",
                      kind);
    if (series->numbers.n != 2)
        return REFUSE(parser, "'sequence' takes START and STEP");
    const number *given = series->numbers.at;
    return check_fit(parser, argument->type, given[0]) &&
           check_fit(parser, argument->type, given[0] + given[1] * (number)(argument->count - 1));
}

/* Such as f32, or f32[64x32]. */
static bool read_type(struct parser *parser, const char *word, struct argument *argument)
{
    char *at = strchrnul(word, '[');
    const struct type *type = types;
    while (type->name &&
           !span_equal(span_of(type->name), (struct span){ word, (size_t)(at - word) }))
        type++;
    argument->type = type;
    if (!type->name)
        return REFUSE(parser,
                      "'%s' is no type; there are i8 to i64, u8 to u64, f16, bf16, f32 and f64",
                      word);
    if (!*at)
        return true;
    for (argument->count = 1; *at && strchr("[x*", *at) && at[1] > '0' && at[1] <= '9';)
        if (__builtin_mul_overflow(argument->count, strtoull(at + 1, &at, 10), &argument->count) ||
            argument->count > most_buffer_bytes / type->size)
            return REFUSE(parser, "'%s' is past the limit of 4 GiB for a buffer", word);
    return text_is(at, "]") ||
           REFUSE(parser, "a buffer's size looks like f32[1024] or f32[32x32], not '%s'", word);
}

static struct argument *find_argument(const struct smoke_test *test, const char *name)
{
    EACH (argument, &test->arguments)
        if (text_is(argument->name, name))
            return argument;
    return NULL;
}

static bool read_argument(struct parser *parser)
{
    struct argument argument = { .name = next_word(parser) };
    const char *type = next_word(parser);
    if (!*type)
        return REFUSE(parser, "'arg' takes a name, a type and a value");
    if (find_argument(parser->test, argument.name) || parser->test->arguments.n == MOST_ARGUMENTS)
        return REFUSE(parser, "'%s' is named twice, or is one of more than %d arguments",
                      argument.name, MOST_ARGUMENTS);
    if (!read_type(parser, type, &argument))
        return false;
    const char *kind = argument.count ? next_word(parser) : "constant";
    argument.is_output = text_is(kind, "output");
    if (!argument.is_output && !read_series(parser, kind, &argument, &argument.start))
        return false;
    *LIST_ADD(parser->arena, &parser->test->arguments) = argument;
    return true;
}

static bool read_tolerance(struct parser *parser, struct expectation *expectation)
{
    struct series given = { 0 };
    const char *before = parser->rest;
    if (!text_is(next_word(parser), "within")) {
        parser->rest = before;
        return true;
    }
    read_numbers(parser, &given);
    if (given.numbers.n < 1 || given.numbers.n > 2 ||
        !(given.numbers.at[0] >= 0 && given.numbers.at[1] >= 0))
        return REFUSE(
            parser, "'within' takes an ABSOLUTE and perhaps a RELATIVE tolerance, neither below 0");
    expectation->absolute = given.numbers.at[0];
    expectation->relative = given.numbers.at[1];
    return true;
}

static bool read_expectation(struct parser *parser)
{
    const char *name = next_word(parser), *kind = next_word(parser);
    const struct argument *argument = find_argument(parser->test, name);
    if (!argument || !argument->count)
        return REFUSE(parser, "'%s' is not a buffer of an 'arg' line above", name);
    struct expectation *expectation = LIST_ADD(parser->arena, &parser->test->expectations);
    expectation->argument = (size_t)(argument - parser->test->arguments.at);
    expectation->only_finite = text_is(kind, "finite");
    return expectation->only_finite || (read_series(parser, kind, argument, &expectation->values) &&
                                        read_tolerance(parser, expectation));
}

static bool begin_test(struct parser *parser)
{
    const char *kernel =
        span_copy(parser->arena,
                  span_trim((struct span){ parser->rest, strcspn(parser->rest, "#") }))
            .at;
    if (!*kernel || parser->description->tests.n == MOST_TESTS)
        return REFUSE(parser, "'smoke:' takes a kernel's name, at most %d times", MOST_TESTS);
    parser->test = LIST_ADD(parser->arena, &parser->description->tests);
    *parser->test = (struct smoke_test){
        kernel, parser->line, { 1, 1, 1 }, { 1, 1, 1 }, .seconds = DEFAULT_SECONDS
    };
    return true;
}

static bool read_statement(struct parser *parser, const char *word)
{
    struct smoke_test *test = parser->test;
    if (text_is(word, "grid"))
        return read_wholes(parser, word, test->grid, 3, 1);
    if (text_is(word, "block"))
        return read_wholes(parser, word, test->block, 3, 1);
    if (text_is(word, "shared"))
        return read_wholes(parser, word, &test->shared_bytes, 1, 0);
    if (text_is(word, "timeout"))
        return read_wholes(parser, word, &test->seconds, 1, 1);
    if (text_is(word, "arg"))
        return read_argument(parser);
    if (text_is(word, "expect"))
        return read_expectation(parser);
    return REFUSE(parser, "expected grid, block, shared, timeout, arg or expect, not '%s'%s", word,
                  parser->description->in_comments ? "; an empty comment line ends a test" : "");
}

/* The text of a line that is, or goes on with, a comment. Empty for any other. */
static struct span comment_text(struct span line)
{
    line = span_trim(line);
    if (span_ends(line, "*/"))
        line.n -= 2;
    if (!span_starts(line, "//") && !span_starts(line, "/*") && !span_starts(line, "* "))
        return span_of("");
    while (line.n && strchr("/*!", *line.at))
        line.at++, line.n--;
    return span_trim(line);
}

static bool read_line(struct parser *parser, struct span line)
{
    bool in_comments = parser->description->in_comments;
    line = in_comments ? comment_text(line) : span_trim(line);
    bool begins = span_starts(line, "smoke:");
    if (in_comments && !line.n)
        parser->test = NULL;
    if (in_comments && !begins && !parser->test)
        return true;
    if (memchr(line.at, '\0', line.n))
        return REFUSE(parser, "this is not plain text; save the file as UTF-8");
    parser->rest = span_copy(parser->arena, line).at + (begins ? strlen("smoke:") : 0);
    if (begins)
        return begin_test(parser);
    const char *word = next_word(parser);
    if (*word && !parser->test)
        return REFUSE(parser, "a test starts with 'smoke: KERNEL', not with '%.40s'", word);
    if (*word && !read_statement(parser, word))
        return false;
    return !*(word = next_word(parser)) || REFUSE(parser, "'%s' is not expected here", word);
}

bool description_parse(struct description *description, struct arena *arena, struct err *err)
{
    struct parser parser = { description, arena, err, .line = 1 };
    for (struct span rest = span_without_bom(description->text), line; span_next_line(&rest, &line);
         parser.line++) {
        if (!read_line(&parser, line))
            return err_wrap(err, "%s:%u", description->path, parser.line);
        if (description->in_comments && span_ends(span_trim(line), "*/"))
            parser.test = NULL;
    }
    return true;
}

void smoke_order_encode(const struct smoke_order *order, struct buf *out)
{
    const struct description *description = &order->description;
    put_text(out, description->path);
    put_number(out, description->in_comments);
    put_bytes(out, description->text);
    put_number(out, description->files.n);
    EACH (file, &description->files) {
        put_text(out, file->name);
        put_bytes(out, file->bytes);
    }
    put_number(out, order->first);
    put_number(out, order->count);
}

bool smoke_order_decode(struct span bytes, struct arena *arena, struct smoke_order *order,
                        struct err *err)
{
    struct wire in = { bytes, false };
    struct description *description = &order->description;
    *description = (struct description){ .path = get_text(&in) };
    description->in_comments = get_below(&in, 2);
    description->text = get_bytes(&in);
    for (size_t n = get_count(&in, MOST_TESTS); n; n--) {
        struct data_file *file = LIST_ADD(arena, &description->files);
        file->name = get_text(&in);
        file->bytes = get_bytes(&in);
    }
    if (!description_parse(description, arena, err))
        return false;
    order->first = get_below(&in, description->tests.n + 1);
    order->count = get_below(&in, description->tests.n - order->first + 1);
    return wire_end(&in, "the smoke test's order", err);
}
