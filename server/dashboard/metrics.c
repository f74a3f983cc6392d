#include "dashboard/metrics.h"
#include "base/machine.h"

static const uint64_t bounds_ms[] = { 5,    25,    100,   250,   500,    1000,  2500,
                                      5000, 10000, 30000, 60000, 180000, 600000 };

struct histogram {
    _Atomic uint64_t counts[COUNT(bounds_ms) + 1], sum_ms;
};

struct metrics {
    _Atomic uint64_t jobs[JOB_ENDS], run[TOOLS], reused[TOOLS], run_ms[TOOLS];
    struct histogram job_time, queue_time;
};

struct metrics *metrics_new(struct arena *arena)
{
    return NEW(arena, struct metrics, 1);
}

static void observe(struct histogram *histogram, uint64_t ms)
{
    size_t bucket = 0;
    while (bucket < COUNT(bounds_ms) && ms > bounds_ms[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum_ms += ms;
}

void metrics_count(struct metrics *metrics, const struct summary *job)
{
    metrics->jobs[job->end]++;
    observe(&metrics->job_time, job->ms);
    EACH (lap, &job->timeline) {
        if (lap->kind == LAP_REUSED || lap->kind == LAP_SHARED) {
            metrics->reused[lap->tool]++;
        } else if (lap->kind != LAP_UNFINISHED) {
            metrics->run[lap->tool] += lap->kind != LAP_GUESS;
            metrics->run_ms[lap->tool] += lap->ended - lap->began;
            observe(&metrics->queue_time, lap->taken - lap->asked);
        }
    }
}

/* A family is an object of numbers, each under its labels as they are written. */
static void add(json_t *family, const char *const *labels, double amount)
{
    BUF(key);
    for (; labels[0]; labels += 2) {
        buf_printf(&key, "%s%s=\"", key.n ? "," : "{", labels[0]);
        for (const char *at = labels[1]; *at; at++) {
            if (strchr("\\\"\n", *at))
                buf_add_text(&key, "\\");
            buf_add(&key, *at == '\n' ? "n" : at, 1);
        }
        buf_add_text(&key, labels[2] ? "\"" : "\"}");
    }
    double before = json_number_value(json_object_get(family, key.at ?: ""));
    json_object_set_new(family, key.at ?: "", json_real(before + amount));
}

static void write_heading(struct buf *out, const char *name, const char *type, const char *help)
{
    buf_printf(out, "# HELP rnvcc_%s %s\n# TYPE rnvcc_%s %s\n", name, help, name, type);
}

/* Empties the family for the next one. */
static void write_family(struct buf *out, json_t *family, const char *name, const char *help)
{
    const char *labels;
    const json_t *value;
    write_heading(out, name, text_ends(name, "_total") ? "counter" : "gauge", help);
    json_object_foreach (family, labels, value)
        buf_printf(out, "rnvcc_%s%s %.15g\n", name, labels, json_number_value(value));
    json_object_clear(family);
}

static void write_gauge(struct buf *out, const char *name, const char *help, long long value)
{
    write_heading(out, name, "gauge", help);
    buf_printf(out, "rnvcc_%s %lld\n", name, value);
}

static void write_histogram(struct buf *out, const struct histogram *histogram, const char *name,
                            const char *help)
{
    uint64_t count = 0;
    write_heading(out, name, "histogram", help);
    for (size_t i = 0; i < COUNT(bounds_ms); i++) {
        count += histogram->counts[i];
        buf_printf(out, "rnvcc_%s_bucket{le=\"%g\"} %lu\n", name, (double)bounds_ms[i] / 1000,
                   count);
    }
    count += histogram->counts[COUNT(bounds_ms)];
    buf_printf(out, "rnvcc_%s_bucket{le=\"+Inf\"} %lu\nrnvcc_%s_sum %.3f\nrnvcc_%s_count %lu\n",
               name, count, name, (double)histogram->sum_ms / 1000, name, count);
}

/* A kind that could be asked for shows 0: an autoscaler takes a missing series for an error. */
static void write_queues(struct buf *out, const json_t *farm)
{
    JSON(family, json_object());
    size_t i, j;
    const json_t *worker, *gpu, *queue;
    add(family, STRS("processor", machine_processor(), "gpu", ""), 0);
    json_array_foreach (json_object_get(farm, "workers"), i, worker) {
        const char *processor = json_member_text(worker, "processor");
        add(family, STRS("processor", processor, "gpu", ""), 0);
        json_array_foreach (json_object_get(worker, "gpus"), j, gpu) {
            add(family, STRS("processor", processor, "gpu", json_string_value(gpu)), 0);
            add(family, STRS("processor", "", "gpu", json_string_value(gpu)), 0);
        }
    }
    json_array_foreach (json_object_get(farm, "queues"), i, queue)
        add(family,
            STRS("processor", json_member_text(queue, "processor"), "gpu",
                 json_member_text(queue, "gpu")),
            (double)json_member_number(queue, "queued"));
    write_family(out, family, "queued_stages",
                 "Stages that wait for a worker, by the processor and the GPU that they need.");
}

static void write_by_processor(struct buf *out, const json_t *workers, const char *member,
                               const char *name, const char *help)
{
    JSON(family, json_object());
    size_t i;
    const json_t *worker;
    add(family, STRS("processor", machine_processor()), 0);
    json_array_foreach (workers, i, worker)
        add(family, STRS("processor", json_member_text(worker, "processor")),
            (double)json_member_number(worker, member));
    write_family(out, family, name, help);
}

static void write_workers(struct buf *out, const json_t *workers)
{
    JSON(family, json_object());
    size_t i, j;
    const json_t *worker, *gpu;
    for (const char *const *state = STRS("ready", "draining", "set-aside"); *state; state++)
        add(family, STRS("state", *state), 0);
    json_array_foreach (workers, i, worker)
        add(family, STRS("state", json_member_text(worker, "state")), 1);
    write_family(out, family, "workers", "Workers, by their state.");
    write_by_processor(out, workers, "slots", "slots", "Compile stages that can run at once.");
    write_by_processor(out, workers, "busy", "busy_slots", "Compile stages that are running.");
    json_array_foreach (workers, i, worker)
        json_array_foreach (json_object_get(worker, "gpus"), j, gpu)
            add(family, STRS("gpu", json_string_value(gpu)), 1);
    write_family(out, family, "gpus", "Working GPUs, by their kind.");
    write_by_processor(out, workers, "busy_gpus", "busy_gpus", "GPUs that are running a stage.");
}

static void write_counters(struct buf *out, const struct metrics *metrics)
{
    JSON(family, json_object());
    for (enum job_end end = 0; end < JOB_ENDS; end++)
        add(family, STRS("end", job_end_name(end)), (double)metrics->jobs[end]);
    write_family(out, family, "jobs_total", "Jobs that ended on this server, by how.");
    for (enum tool tool = 0; tool < TOOLS; tool++) {
        add(family, STRS("tool", tool_name(tool), "result", "run"), (double)metrics->run[tool]);
        add(family, STRS("tool", tool_name(tool), "result", "reused"),
            (double)metrics->reused[tool]);
    }
    write_family(out, family, "stages_total", "Stages of those jobs that were run or reused.");
    for (enum tool tool = 0; tool < TOOLS; tool++)
        add(family, STRS("tool", tool_name(tool)), (double)metrics->run_ms[tool] / 1000);
    write_family(out, family, "stage_seconds_total", "Time that tools ran for those jobs.");
    write_histogram(out, &metrics->job_time, "job_duration_seconds",
                    "Time from a job's arrival to its end.");
    write_histogram(out, &metrics->queue_time, "queue_wait_seconds",
                    "Time that a stage waited for a worker.");
}

void metrics_write(const struct metrics *metrics, const json_t *farm, uint64_t cache_bytes,
                   struct buf *out)
{
    write_heading(out, "build_info", "gauge", "The release of this server.");
    buf_add_text(out, "rnvcc_build_info{version=\"" RNVCC_VERSION "\"} 1\n");
    write_queues(out, farm);
    write_workers(out, json_object_get(farm, "workers"));
    write_gauge(out, "open_jobs", "Jobs that have not ended.", json_member_number(farm, "jobs"));
    write_gauge(out, "cache_bytes", "Size of the cache on this server's disk.",
                (long long)cache_bytes);
    write_counters(out, metrics);
}
