/* Slices on one track must nest. So calls that overlap get a process each, as if it were one of the
 * build's job slots, and laps that overlap get a thread each. */
#include "watch/trace_file.h"
#include "net/json.h"
#include <fcntl.h>

struct row {
    uint64_t busy_until_ms;
    size_t named_threads; /* for a process */
};
struct rows LIST_OF(struct row);

struct writer {
    struct arena arena;
    struct buf out;
    struct rows processes;
    size_t process, thread; /* from 1 */
    uint64_t call_began_ms; /* since the build's start */
};

static int append(const char *bytes, size_t size, void *out)
{
    buf_add(out, bytes, size);
    return 0;
}

/* Takes `name` and `args`, which may be NULL. `fields` is JSON text. */
static void write_event(struct writer *writer, json_t *name, json_t *args, const char *fields)
{
    buf_printf(&writer->out, ",\n{\"pid\":%zu,\"tid\":%zu,%s,\"name\":", writer->process,
               writer->thread, fields);
    json_dump_callback(name, append, &writer->out, JSON_ENCODE_ANY);
    if (args) {
        buf_add_text(&writer->out, ",\"args\":");
        json_dump_callback(args, append, &writer->out, JSON_COMPACT);
    }
    buf_add_text(&writer->out, "}");
    json_decref(name);
    json_decref(args);
}

static void write_name(struct writer *writer, const char *of, const char *name)
{
    write_event(writer, json_string(of), json_pack("{s:s}", "name", name), "\"ph\":\"M\"");
}

static void write_slice(struct writer *writer, const char *name, const char *category,
                        uint64_t from_ms, uint64_t to_ms, json_t *args)
{
    char fields[128];
    snprintf(fields, sizeof fields, "\"ph\":\"X\",\"cat\":\"%s\",\"ts\":%lu,\"dur\":%lu", category,
             (writer->call_began_ms + from_ms) * 1000, (to_ms - from_ms) * 1000);
    write_event(writer, json_text(name), args, fields);
}

/* Gives the number of the first row that is free, from 1. */
static size_t take_row(struct arena *arena, struct rows *rows, uint64_t from_ms, uint64_t to_ms)
{
    size_t i = 0;
    while (i < rows->n && rows->at[i].busy_until_ms > from_ms)
        i++;
    /* A slice with no length would seem to be a part of the next one. */
    (i < rows->n ? &rows->at[i] : LIST_ADD(arena, rows))->busy_until_ms =
        to_ms + (from_ms == to_ms);
    return i + 1;
}

static void move_to_thread(struct writer *writer, size_t thread)
{
    size_t *named = &writer->processes.at[writer->process - 1].named_threads;
    writer->thread = thread;
    if (thread <= *named)
        return;
    if (thread == 1)
        write_name(writer, "process_name", "job slot");
    write_name(writer, "thread_name", thread == 1 ? "call" : "work");
    *named = thread;
}

static void write_lap(struct writer *writer, const struct lap *lap)
{
    const char *place = *lap->worker ? "farm" : "local";
    if (lap->kind >= LAP_PLAN) {
        write_slice(writer, lap_name(lap), lap->kind == LAP_PLAN ? "local" : "network", lap->asked,
                    lap->ended, NULL);
        return;
    }
    if (lap->taken > lap->asked)
        write_slice(writer, lap_wait_name(lap), place, lap->asked, lap->taken, NULL);
    if (lap->began > lap->taken)
        write_slice(writer, "set-up", place, lap->taken, lap->began, NULL);
    write_slice(writer, lap_name(lap), place, lap->began, lap->ended,
                json_pack("{s:s,s:o,s:o}", "result", lap_kind_name(lap->kind), "target",
                          json_text(lap->target), "worker", json_text(lap->worker)));
}

static void write_call(struct writer *writer, const struct journal_entry *call)
{
    ARENA(arena);
    struct rows threads = { 0 };
    writer->process = take_row(&writer->arena, &writer->processes, writer->call_began_ms,
                               writer->call_began_ms + call->ms);
    move_to_thread(writer, 1);
    write_slice(writer, *call->files ? call->files : "nvcc", "call", 0, call->ms,
                json_pack("{s:s,s:s,s:o,s:o,s:o}", "route", route_name(call->route), "reason",
                          reason_table[call->reason].name, "miss", json_text(call->miss), "dir",
                          json_text(call->dir), "job", json_text(call->job)));
    EACH (lap, &call->timeline) {
        move_to_thread(writer, 1 + take_row(&arena, &threads, lap->asked, lap->ended));
        write_lap(writer, lap);
    }
}

static void writer_release(struct writer *writer)
{
    buf_release(&writer->out);
    arena_release(&writer->arena);
}

bool trace_file_write(const struct last_build *build, const char *path, struct err *err)
{
    SCOPED(writer_release) struct writer writer = { 0 };
    EACH (call, &build->calls) {
        writer.call_began_ms = call->began_ms - build->began_ms;
        write_call(&writer, call);
    }
    buf_add_text(&writer.out, "\n]}\n");
    /* Not file_replace: the path may be a pipe, or /dev/stdout. */
    FD(fd, open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
    struct span events = { writer.out.at + strlen(","), writer.out.n - strlen(",") };
    return (fd >= 0 && fd_write(fd, span_of("{\"displayTimeUnit\":\"ms\",\"traceEvents\":[")) &&
            fd_write(fd, events)) ||
           err_errno(err, "cannot write '%s'", path);
}
