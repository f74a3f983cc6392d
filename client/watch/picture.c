#include "watch/picture.h"
#include "watch/words.h"
#include <stdarg.h>
#include <stdlib.h>

enum {
    LABEL_WIDTH = 7,
    FIGURE_WIDTH = 25,
    LONGEST_GRAPH = 60,
    METER_WIDTH = 10,
    JOBS_ON_PAGE = 20
};

struct picture {
    struct arena *arena;
    const json_t *farm;
    struct screen_size size;
    struct strs lines;
};

PRINTF_LIKE(2) static void add_line(struct picture *picture, const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    must_have(vasprintf(&text, format, args) < 0 ? NULL : text);
    va_end(args);
    struct span line = span_of(screen_fit(picture->arena, text, picture->size.columns));
    free(text);
    while (span_ends(line, " "))
        line.n--;
    if (picture->lines.n < picture->size.rows)
        strs_add(picture->arena, &picture->lines, span_copy(picture->arena, line).at);
}

static uint64_t figure(const json_t *object, const char *name)
{
    return (uint64_t)json_member_number(object, name);
}

static uint64_t total(const json_t *items, const char *member)
{
    size_t i;
    const json_t *item;
    uint64_t sum = 0;
    json_array_foreach (items, i, item) {
        const json_t *value = member ? json_object_get(item, member) : item;
        sum += json_array_size(value) + (uint64_t)json_integer_value(value);
    }
    return sum;
}

static double peak(const json_t *values, size_t from, size_t to)
{
    double most = 0;
    for (size_t i = from; i < to; i++)
        if (json_number_value(json_array_get(values, i)) > most)
            most = json_number_value(json_array_get(values, i));
    return most;
}

/* One of the last hour's series, on the scale of another. */
static void add_graph(struct picture *picture, const char *label, const char *now,
                      const char *series, const char *scale)
{
    static const char *const marks[2][9] = { { "_", ".", ".", ":", ":", "+", "+", "#", "#" },
                                             { "·", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" } };
    BUF(graph);
    const json_t *hour = json_object_get(picture->farm, "hour"),
                 *values = json_object_get(hour, series);
    size_t steps = json_array_size(values),
           taken = LABEL_WIDTH + FIGURE_WIDTH + strlen(" last hour"),
           width = picture->size.columns > taken ? picture->size.columns - taken : 0;
    double top = peak(json_object_get(hour, scale), 0, steps);
    width = width < LONGEST_GRAPH ? width : LONGEST_GRAPH;
    for (size_t i = 0; i < width; i++) {
        double value = peak(values, i * steps / width, (i + 1) * steps / width);
        size_t level = value <= 0 ? 0 : value >= top ? 8 : 1 + (size_t)(8 * value / top);
        buf_add_text(&graph, marks[screen_has_blocks()][level]);
    }
    add_line(picture, "%-*s%-*s%s%s", LABEL_WIDTH, label, FIGURE_WIDTH, now, graph.at ?: "",
             width ? " last hour" : "");
}

static void add_summary(struct picture *picture, const char *note)
{
    struct arena *arena = picture->arena;
    const json_t *farm = picture->farm, *workers = json_object_get(farm, "workers"),
                 *hour = json_object_get(farm, "hour");
    uint64_t reused = total(json_object_get(hour, "reused"), NULL),
             stages = reused + total(json_object_get(hour, "run"), NULL);
    add_line(picture, "%s, team %s, %s%s", json_member_text(farm, "url"),
             json_member_text(json_object_get(farm, "token"), "team"),
             words_count(arena, json_array_size(workers), "worker"), note);
    add_graph(
        picture, "Slots",
        arena_printf(arena, "%lu of %lu busy", total(workers, "busy"), total(workers, "slots")),
        "busy", "slots");
    if (total(workers, "gpus"))
        add_graph(picture, "GPUs",
                  arena_printf(arena, "%lu of %lu busy", total(workers, "busy_gpus"),
                               total(workers, "gpus")),
                  "busy_gpus", "gpus");
    add_graph(picture, "Queue", words_count(arena, figure(farm, "queued"), "stage"), "queued",
              "queued");
    add_graph(picture, "Jobs",
              arena_printf(arena, "%lu open, %lu ended", figure(farm, "jobs"),
                           total(json_object_get(hour, "jobs"), NULL)),
              "jobs", "jobs");
    add_graph(picture, "Hits",
              stages ? arena_printf(arena, "%u%% of %s", words_percent(reused, stages),
                                    words_count(arena, stages, "stage"))
                     : "no stage yet",
              "reused", "reused");
}

/* Those that are not ready come first, then the busiest. */
static int by_interest(const void *left, const void *right)
{
    const json_t *a = *(const json_t *const *)left, *b = *(const json_t *const *)right;
    uint64_t x = figure(a, "busy") + figure(a, "busy_gpus"),
             y = figure(b, "busy") + figure(b, "busy_gpus");
    return text_is(json_member_text(a, "state"), "ready") -
                   text_is(json_member_text(b, "state"), "ready")
               ?: (x < y) - (x > y)
               ?: strverscmp(json_member_text(a, "name"), json_member_text(b, "name"));
}

static const char *describe_gpus(struct arena *arena, const json_t *worker)
{
    const json_t *gpus = json_object_get(worker, "gpus"), *gpu;
    struct strs kinds = { 0 };
    size_t i;
    json_array_foreach (gpus, i, gpu)
        if (json_is_string(gpu) && !strs_has(&kinds, json_string_value(gpu)))
            strs_add(arena, &kinds, json_string_value(gpu));
    return kinds.n ? arena_printf(arena, "%lu/%zu %s", figure(worker, "busy_gpus"),
                                  json_array_size(gpus), strs_join(arena, &kinds, ", "))
                   : "";
}

static void add_worker(struct picture *picture, const json_t *worker)
{
    struct arena *arena = picture->arena;
    uint64_t busy = figure(worker, "busy"), slots = figure(worker, "slots");
    char meter[METER_WIDTH + 1] = "";
    for (uint64_t i = 0; i < METER_WIDTH; i++)
        meter[i] = i * slots < busy * METER_WIDTH ? '|' : ' ';
    add_line(picture, "%s %-9s [%s] %-9s %s",
             screen_fit(arena, json_member_text(worker, "name"), 22),
             json_member_text(worker, "state"), meter, arena_printf(arena, "%lu/%lu", busy, slots),
             describe_gpus(arena, worker));
}

static void add_workers(struct picture *picture, size_t rows)
{
    const json_t *workers = json_object_get(picture->farm, "workers");
    size_t n = json_array_size(workers), shown = n <= rows ? n : rows - 1;
    const json_t **sorted = NEW(picture->arena, const json_t *, n + 1);
    for (size_t i = 0; i < n; i++)
        sorted[i] = json_array_get(workers, i);
    qsort(sorted, n, sizeof *sorted, by_interest);
    add_line(picture, "%s", "");
    add_line(picture, "%-22s %-9s %-22s %s", "WORKER", "STATE", "SLOTS", "GPUS");
    for (size_t i = 0; i < shown; i++)
        add_worker(picture, sorted[i]);
    if (shown < n)
        add_line(picture, "and %zu more", n - shown);
    if (!n)
        add_line(picture, "No worker has joined.");
}

static void add_jobs(struct picture *picture, size_t rows)
{
    struct arena *arena = picture->arena;
    const json_t *jobs = json_object_get(picture->farm, "recent");
    add_line(picture, "%s", "");
    add_line(picture, "%-8s %-9s %11s %4s %6s %-12s %s", "ENDED", "RESULT", "TIME", "RUN", "REUSED",
             "USER", "FILE");
    for (size_t i = 0; i < json_array_size(jobs) && i < rows; i++) {
        const json_t *job = json_array_get(jobs, i);
        add_line(picture, "%-8s %-9s %11s %4lu %6lu %s %s",
                 words_moment(arena, "%T", figure(job, "ended_ms")), json_member_text(job, "end"),
                 words_duration(arena, figure(job, "ms")), figure(job, "run"),
                 figure(job, "reused"), screen_fit(arena, json_member_text(job, "user"), 12),
                 json_member_text(job, "files"));
    }
    if (!json_array_size(jobs))
        add_line(picture, "Your team's jobs appear here as they end.");
}

struct strs picture_draw(struct arena *arena, const json_t *farm, const char *note,
                         struct screen_size size)
{
    enum { HEADING_ROWS = 4 };
    struct picture picture = { arena, farm, size };
    add_summary(&picture, note);
    /* The jobs get up to half of the rest, and whatever the workers leave. */
    size_t used = picture.lines.n + HEADING_ROWS,
           rest = size.rows > used + 2 ? size.rows - used : 2,
           jobs = json_array_size(json_object_get(farm, "recent")) ?: 1;
    add_workers(&picture, rest - (jobs < rest / 2 ? jobs : rest / 2));
    add_jobs(&picture, size.rows == SIZE_MAX ? JOBS_ON_PAGE : size.rows);
    return picture.lines;
}
