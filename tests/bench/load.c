/* Simulated clients and workers, which speak the real protocol but run no tool. load.py starts it.
 * Its standard input has the workers' join string, then one for each client. */
#include "base/clock.h"
#include "base/options.h"
#include "base/thread.h"
#include "graph/runner.h"
#include "graph/traits.h"
#include "net/farm.h"
#include "net/pack.h"
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { HANDOVERS = 2000, STAGES_IN_A_JOB = 8, LOOKUP_MS = 10000, SAMPLES = 5, TOOL_FILES = 60 };

static struct {
    uint64_t workers, slots, stages, server_pid;
    _Atomic uint64_t numbers, done, handovers;
    int64_t handover_us[HANDOVERS];
} load;

struct client {
    struct farm *farm;
    uint64_t number, until_done;
    int64_t until_ms;
};

static int64_t clock_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return clock_ns_of(now) / 1000;
}

static void post(struct farm *farm, const char *path, const struct buf *request, struct buf *reply)
{
    struct err err;
    if (!farm_exchange(farm, &(struct exchange){ path, buf_span(request), .reply = reply }, &err))
        _exit(err_report(&err));
}

static void finish_task(struct farm *farm, const char *session, uint64_t id, struct span encoded)
{
    ARENA(arena);
    BUF(request);
    struct stage stage;
    stage_decode(&(struct wire){ encoded, false }, &arena, &stage);
    if (text_is(stage.argv.at[0], "timed"))
        load.handover_us[load.handovers++] = clock_us() - strtoll(stage.argv.at[1], NULL, 10);
    struct span output = span_of(arena_printf(&arena, "%01000llu", (unsigned long long)id));
    struct digest digest = digest_of(output);
    put_text(&request, session);
    put_number(&request, id);
    event_encode(&(struct event){ EVENT_RESULT, .result.outputs = { &digest, 1, 1 } }, &request);
    pack_begin_blob(&request, &digest);
    pack_bytes(&request, output);
    pack_end_blob(&request);
    post(farm, "/v1/work/report", &request, NULL);
}

static void *work(void *join)
{
    ARENA(arena);
    BUF(offer);
    BUF(poll);
    struct farm *farm = farm_new(join);
    const char *session = arena_printf(&arena, "worker-%llu", (unsigned long long)load.numbers++);
    struct digests tools = { 0 };
    while (tools.n < TOOL_FILES) {
        struct digest tool = digest_of(span_of(arena_printf(&arena, "%zu", tools.n)));
        *LIST_ADD(&arena, &tools) = tool;
    }
    struct worker_offer own = { session,    session,    "simulated",
                                load.slots, 1ULL << 40, .tools = tools };
    strs_add(&arena, &own.traits, TRAIT_MOUNTS);
    offer_encode(&own, &offer);
    put_bytes(&poll, buf_span(&offer));
    task_ids_encode(&(struct task_ids){ 0 }, &poll);
    for (;;) {
        ARENA(scratch);
        BUF(orders);
        post(farm, "/v1/work/poll", &poll, &orders);
        struct wire in = { buf_span(&orders), false };
        for (task_ids_decode(&in, &scratch); in.rest.n;) {
            uint64_t id = get_number(&in);
            get_text(&in);
            finish_task(farm, session, id, get_bytes(&in));
        }
    }
    return NULL;
}

/* Each stage reads what the one before it wrote, and has a command line of the usual length. */
static void run_job(struct farm *farm, const char *kind, int64_t number, size_t stages)
{
    ARENA(arena);
    BUF(request);
    BUF(reply);
    struct graph graph = { .label = "simulated.cu" };
    for (size_t i = 0; i < stages; i++) {
        struct node *node = LIST_ADD(&arena, &graph.nodes);
        node->stage = (struct stage){ TOOL_PTXAS, "simulated", "/work" };
        strs_add_all(&arena, &node->stage.argv,
                     STRS(kind, arena_printf(&arena, "%lld", (long long)number),
                          arena_printf(&arena, "%0800zu", i)));
        LIST_ADD(&arena, &node->stage.outputs)->path = "out";
        if (!i)
            continue;
        LIST_ADD(&arena, &node->stage.inputs)->path = "in";
        LIST_ADD(&arena, &node->edges)->node = i - 1;
    }
    put_text(&request, "job");
    graph_encode(&graph, &request);
    put_number(&request, stages - 1);
    put_number(&request, 0);
    post(farm, "/v1/jobs", &request, &reply);
    struct wire in = { buf_span(&reply), false };
    struct err err = { .text = "a job did not end well" };
    if (get_number(&in) != JOB_DONE) {
        get_err(&in, &err);
        _exit(err_report(&err));
    }
    load.done += stages;
}

static void *look_up(void *context)
{
    const struct client *client = context;
    do
        run_job(client->farm, "repeated", (int64_t)client->number, 1);
    while (clock_ms() < client->until_ms);
    return NULL;
}

static void *compile(void *context)
{
    const struct client *client = context;
    while (load.done < client->until_done)
        run_job(client->farm, "new", (int64_t)load.numbers++, STAGES_IN_A_JOB);
    return NULL;
}

static double server_megabytes(const char *field)
{
    ARENA(arena);
    BUF(status);
    struct err err;
    if (!file_read(arena_printf(&arena, "/proc/%llu/status", (unsigned long long)load.server_pid),
                   &status, &err))
        _exit(err_report(&err));
    return strtod(strstr(status.at, field) + strlen(field), NULL) * 1024 / 1e6;
}

static double server_seconds(void)
{
    clockid_t clock;
    struct timespec used = { 0 };
    if (!clock_getcpuclockid((pid_t)load.server_pid, &clock))
        clock_gettime(clock, &used);
    return (double)clock_ns_of(used) / 1e9;
}

struct clients LIST_OF(struct client);

static void time_all(const char *what, void *(*run)(void *), struct clients *clients)
{
    double began_s = server_seconds();
    int64_t began_us = clock_us();
    uint64_t before = load.done;
    thread_each(run, clients->at, clients->n, sizeof *clients->at);
    double count = (double)(load.done - before);
    printf("%s: %.0f a second, %.0f us of the server's CPU each; it holds %.0f MB\n", what,
           count * 1e6 / (double)(clock_us() - began_us),
           (server_seconds() - began_s) * 1e6 / count, server_megabytes("VmRSS:"));
}

static int by_value(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static double handover_ms(size_t percentile)
{
    size_t place = HANDOVERS * percentile / 100;
    return (double)load.handover_us[place] / 1e3;
}

static void measure(struct arena *arena, struct clients *clients)
{
    double began_s = server_seconds();
    clock_sleep_ms(LOOKUP_MS);
    printf("idle: %.1f%% of a core; it holds %.0f MB\n",
           (server_seconds() - began_s) * 1e5 / LOOKUP_MS, server_megabytes("VmRSS:"));
    for (int i = 0; i < HANDOVERS; i++)
        run_job(clients->at[i % clients->n].farm, "timed", clock_us(), 1);
    qsort(load.handover_us, HANDOVERS, sizeof *load.handover_us, by_value);
    printf("from a client's request to an idle worker: %.2f ms at the median, %.2f ms at 99%%\n",
           handover_ms(50), handover_ms(99));
    EACH (client, clients)
        client->until_ms = clock_ms() + LOOKUP_MS;
    time_all("look-ups, one to a request", look_up, clients);
    load.done = 0;
    for (uint64_t i = 1; i <= SAMPLES; i++) {
        /* Jobs that are under way finish, so a round runs somewhat more than its part. */
        uint64_t target = load.done + load.stages / SAMPLES;
        EACH (client, clients)
            client->until_done = target;
        time_all(arena_printf(arena, "stages after the first %llu", (unsigned long long)load.done),
                 compile, clients);
    }
    printf("at its peak it held %.0f MB\n", server_megabytes("VmHWM:"));
}

int main(int argc, char **argv)
{
    ARENA(arena);
    BUF(input);
    const struct command_spec command = {
        "load --workers N --slots N --stages N --server PID", "Loads a farm's server.",
        (const struct option_spec[]){
            { "--workers", "N", "how many workers", .number = &load.workers },
            { "--slots", "N", "of each worker", .number = &load.slots },
            { "--stages", "N", "to run in all", .number = &load.stages },
            { "--server", "PID", "the process to measure", .number = &load.server_pid },
            { 0 } },
        OPERANDS_NONE
    };
    struct LIST_OF(struct join) joins = { 0 };
    struct clients clients = { 0 };
    struct err err;
    options_parse(&arena, &command, argv + (argc > 0));
    fd_read(STDIN_FILENO, &input);
    for (struct span rest = buf_span(&input), line; span_next_line(&rest, &line);)
        if (!join_parse(line, &arena, LIST_ADD(&arena, &joins), &err))
            return err_report(&err);
    if (joins.n < 2)
        options_refuse(&command, "give a worker's and a client's join string");
    for (size_t i = 1; i < joins.n; i++)
        *LIST_ADD(&arena, &clients) = (struct client){ farm_new(&joins.at[i]), i };
    /* A few at a time, as a pool would come up. */
    for (uint64_t i = 0; i < load.workers; i++, clock_sleep_ms(5))
        thread_detach(work, joins.at);
    EACH (client, &clients)
        look_up(client);
    setvbuf(stdout, NULL, _IOLBF, 0);
    measure(&arena, &clients);
    /* The workers are still polling. */
    _exit(0);
}
