#include "base/clock.h"
#include "base/env.h"
#include "base/machine.h"
#include "base/options.h"
#include "net/daemon.h"
#include "net/log.h"
#include "task.h"
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define CONNECTED_FILE "connected"
enum { RETRY_MS = 500, DRAIN_CHECK_MS = 20 };

struct settings {
    const char *data, *join_file, *sandbox;
    uint64_t cache_size;
    struct strs toolchains;
};

static struct settings read_settings(struct arena *arena, char **argv, struct worker *worker)
{
    struct settings settings = { .sandbox = "auto", .cache_size = 10ULL << 30 };
    struct worker_offer *offer = &worker->offer;
    struct limits *limits = &worker->sandbox.limits;

    *offer = (struct worker_offer){ arena_strdup(arena, join_new_secret().text),
                                    machine_name(arena), machine_processor(), machine_cores(),
                                    .memory = machine_memory() / 10 * 9 };
    *limits = (struct limits){
        .seconds = 3600, .processes = 256, .disk = 4ULL << 30, .messages = 16 << 20
    };
    const struct command_spec command = {
        "rnvcc-worker --data DIR [--slots N]",
        "Runs a farm's stages, each in a sandbox. It takes its join string from RNVCC_JOIN or\n"
        "--join-file, and opens no port. SIGTERM lets running stages finish; a second one does "
        "not.",
        (const struct option_spec[]){
            { "--data", "DIR", "holds the cache and the running jobs", .text = &settings.data },
            { "--join-file", "FILE", "holds the join string", .text = &settings.join_file },
            { "--name", "NAME", "its name in the farm (the host's)", .text = &offer->name },
            { "--slots", "N", "stages at once (the cores that it may use)",
              .number = &offer->slots },
            { "--memory", "SIZE", "memory for stages (90% of what it may use)",
              .number = &offer->memory },
            { "--sandbox", "KIND", "bubblewrap, landlock, or the first that works (auto)",
              .text = &settings.sandbox },
            { "--stage-seconds", "N", "the longest that a stage may run (3600)",
              .number = &limits->seconds },
            { "--stage-disk", "SIZE", "the most that a stage may write (4G)",
              .number = &limits->disk },
            { "--cache-size", "SIZE", "the most disk space for the cache (10G)",
              .number = &settings.cache_size },
            { "--toolchain", "PROGRAM", "one more nvcc or host compiler to offer",
              .list = &settings.toolchains },
            { "--own-tools-only", NULL, "never run a compiler that a client sent",
              .flag = &offer->own_tools_only },
            { 0 } },
        OPERANDS_NONE
    };
    options_parse(arena, &command, argv);
    if (!settings.data)
        options_refuse(&command, "give --data");
    if (!offer->slots || offer->slots > MOST_SLOTS)
        options_refuse(&command, "--slots takes 1 to %d", MOST_SLOTS);
    if (!sandbox_is_choice(settings.sandbox))
        options_refuse(&command, "--sandbox takes auto, bubblewrap or landlock, not '%s'",
                       settings.sandbox);
    limits->memory = offer->memory;
    return settings;
}

static bool read_join(struct arena *arena, const char *file, struct join *join, struct err *err)
{
    BUF(text);
    if (file && !file_read(file, &text, err))
        return false;
    if (!file && !env_value("RNVCC_JOIN"))
        return err_set(err, ERR_INVALID, "give a join string in RNVCC_JOIN or with --join-file");
    bool ok =
        join_parse(file ? buf_span(&text) : span_of(env_value("RNVCC_JOIN")), arena, join, err);
    unsetenv("RNVCC_JOIN");
    return ok;
}

/* Under Landlock a job can learn whether a path exists, so no blob's path may be guessable. */
static bool name_store(struct store *store, struct arena *arena, const char *data, struct err *err)
{
    const char *link = path_join(arena, data, "cache-name");
    if ((store->owner = path_link_target(arena, link)))
        return true;
    store->owner = arena_copy(arena, join_new_secret().text, 32);
    return symlink(store->owner, link) == 0 || err_errno(err, "cannot make '%s'", link);
}

static bool prepare(struct worker *worker, struct arena *arena, const struct settings *settings,
                    struct err *err)
{
    if (!daemon_begin(settings->data, err))
        return false;
    const char *data = path_real(arena, settings->data);
    unlink(path_join(arena, data, CONNECTED_FILE));
    if (!sandbox_init(&worker->sandbox, settings->sandbox, arena, data, err))
        return false;
    const char *jobs_dir = worker->roots.dir = path_join(arena, data, "jobs");
    worker->store.root =
        store_root_open(arena, path_join(arena, data, "cache"), settings->cache_size, err);
    dir_remove(jobs_dir);
    if (!worker->store.root || !name_store(&worker->store, arena, data, err) ||
        !dir_make(jobs_dir, 0700, err) ||
        !toolchains_find(&worker->toolchains, arena, &settings->toolchains, jobs_dir,
                         &worker->store, err))
        return false;
    worker->offer.tools = worker->toolchains.ids;
    worker->offer.toolchains = worker->toolchains.names;
    /* They invite posted compiles, whose flags can name any compiler. */
    if (!worker->offer.own_tools_only)
        worker->offer.traits = env_copy(arena, &worker->toolchains.traits);
    strs_add_all(arena, &worker->offer.traits, STRS(worker->sandbox.kind->trait));
    worker->gpus.setup = (struct runner_setup){ &worker->sandbox, &worker->store, jobs_dir,
                                                path_sibling(arena, "rnvcc-runner") };
    gpus_open(&worker->gpus, arena);
    return true;
}

static bool poll_once(struct worker *worker, int cancel_socket, struct err *err)
{
    ARENA(arena);
    BUF(offer);
    BUF(request);
    BUF(reply);
    struct task_ids running = tasks_running(worker, &arena);
    struct worker_offer current = worker->offer;
    current.is_retiring = daemon_is_stopping();
    current.gpus = gpus_offered(&worker->gpus, &arena);
    offer_encode(&current, &offer);
    put_bytes(&request, buf_span(&offer));
    task_ids_encode(&running, &request);
    struct exchange exchange = { "/v1/work/poll", buf_span(&request), cancel_socket,
                                 .reply = &reply };
    if (!farm_exchange(worker->farm, &exchange, err))
        return false;
    struct wire in = { buf_span(&reply), false };
    struct task_ids cancelled = task_ids_decode(&in, &arena);
    tasks_cancel(worker, &cancelled);
    while (in.rest.n) {
        uint64_t id = get_number(&in);
        const char *job_id = get_text(&in);
        task_start(worker, id, job_id, get_bytes(&in));
    }
    return wire_end(&in, "the server's orders", err);
}

static void say_leaving(struct worker *worker, bool gone)
{
    BUF(request);
    struct err ignored;
    put_text(&request, worker->offer.session);
    put_number(&request, gone);
    farm_exchange(worker->farm,
                  &(struct exchange){ "/v1/work/leave", .request = buf_span(&request) }, &ignored);
}

struct service {
    struct worker *worker;
    const char *sign; /* a file that exists while the farm answers, for a probe */
    int stop[2];      /* closing the second ends the polls */
    _Atomic bool is_refused;
    struct err err;
};

static void show_connection(const struct service *service, bool is_connected)
{
    struct err ignored;
    if (!is_connected)
        unlink(service->sign);
    else if (!file_is_regular(service->sign))
        file_replace(service->sign, span_of(""), 0600, &ignored);
}

/* Polls until it is told to stop, or the farm refuses this worker for good. */
static void *serve(void *context)
{
    struct service *service = context;
    struct err *err = &service->err;
    for (bool was_reachable = true;;) {
        bool reachable = poll_once(service->worker, service->stop[0], err);
        show_connection(service, reachable);
        if (err->code == ERR_CANCELLED)
            return NULL;
        if (err->code == ERR_TOKEN || err->code == ERR_FORBIDDEN || err->code == ERR_UNTRUSTED ||
            err->code == ERR_VERSION) {
            service->is_refused = true;
            return NULL;
        }
        if (reachable != was_reachable)
            LOG(reachable ? "connected" : "disconnected", "why", reachable ? "" : err->text);
        if (!(was_reachable = reachable))
            clock_sleep_ms(RETRY_MS);
    }
}

static void drain(struct service *service, bool at_once)
{
    for (; tasks_remain(service->worker); clock_sleep_ms(DRAIN_CHECK_MS))
        if (at_once || service->is_refused || daemon_is_stopping() > 1)
            tasks_cancel(service->worker, NULL);
}

static int work(struct worker *worker, const char *sign)
{
    struct service service = { worker, sign };
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, service.stop) < 0)
        must_have(NULL);
    pthread_t poller = thread_start(serve, &service);
    LOG("started", "worker", worker->offer.name);
    while (!daemon_is_stopping() && !service.is_refused)
        clock_sleep_ms((int64_t)DRAIN_CHECK_MS * 5);
    say_leaving(worker, false);
    drain(&service, false);
    fd_close(&service.stop[1]);
    pthread_join(poller, NULL);
    drain(&service, true);
    say_leaving(worker, true);
    gpus_close(&worker->gpus);
    return service.is_refused ? err_report(&service.err) : 0;
}

int main(int argc, char **argv)
{
    ARENA(arena);
    struct worker worker = { .roots.lock = PTHREAD_MUTEX_INITIALIZER,
                             .lock = PTHREAD_MUTEX_INITIALIZER };
    struct settings settings = read_settings(&arena, argv + (argc > 0), &worker);
    struct join join;
    struct err err;
    if (!read_join(&arena, settings.join_file, &join, &err) ||
        !prepare(&worker, &arena, &settings, &err))
        return err_report(&err);
    SCOPED(farm_release) struct farm *farm = farm_new(&join);
    worker.farm = farm;
    return work(&worker, path_join(&arena, settings.data, CONNECTED_FILE));
}
