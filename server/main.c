#include "backends.h"
#include "base/clock.h"
#include "base/env.h"
#include "base/machine.h"
#include "base/options.h"
#include "base/thread.h"
#include "certificate.h"
#include "data_dir.h"
#include "net/daemon.h"
#include "net/join.h"
#include "net/log.h"
#include "token_command.h"
#include <sys/auxv.h>
#include <unistd.h>

enum { TICK_MS = 200, DAY_S = 86400 };

static const struct service *const services[] = { &core_service, &compile_service,
                                                  &dashboard_service, &toolkit_service };

struct settings {
    const char *listen, *cert, *key;
    uint64_t drain_s;
};

/* A password in an argument would show in every user's list of processes. */
static const char *take_secret_argument(struct arena *arena, const char *argument)
{
    const char *copy = arena_strdup(arena, argument);
    if (strchr(argument, '@'))
        memset((char *)argument, '*', strlen(argument));
    return copy;
}

static struct settings read_settings(struct arena *arena, char **argv, struct server *server,
                                     struct backends *backends)
{
    struct settings settings = { .listen = "127.0.0.1:7433", .drain_s = 30 };
    *backends =
        (struct backends){ .store_url = env_value("RNVCC_STORE"), .cache_size = 20ULL << 30 };
    const struct command_spec command = {
        "rnvcc-server --data DIR [--listen HOST:PORT] [--queue URL] [--store URL]\n"
        "       rnvcc-server token create|list|revoke --data DIR ...",
        "Serves a compile farm over HTTPS. The first start makes the farm's CA.\n"
        "SIGTERM lets open jobs finish; a second one does not.",
        (const struct option_spec[]){
            { "--data", "DIR", "holds the CA, the tokens and the cache",
              .text = &server->data_dir },
            { "--listen", "HOST:PORT", "the address to serve (127.0.0.1:7433)",
              .text = &settings.listen },
            { "--url", "URL", "how others reach it, for join strings (from --listen)",
              .text = &server->join.url },
            { "--cache-size", "SIZE", "the most disk space for the cache (20G)",
              .number = &backends->cache_size },
            { "--queue", "URL", "the Redis that servers share, as redis://HOST (RNVCC_QUEUE)",
              .text = &backends->queue_url },
            { "--store", "URL", "the bucket that servers share, as s3://BUCKET (RNVCC_STORE)",
              .text = &backends->store_url },
            { "--cert", "FILE", "your own certificate and its chain; reloaded when it changes",
              .text = &settings.cert },
            { "--key", "FILE", "that certificate's private key", .text = &settings.key },
            { "--drain-seconds", "N", "how long SIGTERM waits for open jobs (30)",
              .number = &settings.drain_s },
            { "--wait-for-worker", "N", "seconds that a stage waits if no worker can run it (0)",
              .number = &backends->worker_wait_s },
            { "--offer-toolkit", "DIR", "a CUDA toolkit that clients may pull",
              .list = &server->offered_toolkits },
            { 0 } },
        OPERANDS_NONE
    };
    options_parse(arena, &command, argv);
    backends->queue_url = backends->queue_url ? take_secret_argument(arena, backends->queue_url)
                                              : env_value("RNVCC_QUEUE");
    if (!server->data_dir)
        options_refuse(&command, "give --data");
    if (!strchr(settings.listen, ':'))
        options_refuse(&command, "--listen needs HOST:PORT, not '%s'", settings.listen);
    if (!settings.cert != !settings.key)
        options_refuse(&command, "give --cert and --key together");
    if (settings.drain_s > DAY_S || backends->worker_wait_s > DAY_S)
        options_refuse(&command, "a wait is at most %d seconds", DAY_S);
    return settings;
}

/* The host of HOST[:PORT][/PATH], without the brackets of an IPv6 address. */
static const char *host_of(struct arena *arena, const char *address)
{
    if (*address == '[')
        return arena_copy(arena, address + 1, strcspn(address + 1, "]"));
    return arena_copy(arena, address, strcspn(address, ":/"));
}

static const char *default_url(struct arena *arena, const char *host, unsigned port)
{
    if (text_matches(host, STRS("", "0.0.0.0", "::")))
        host = machine_name(arena);
    return arena_printf(arena, strchr(host, ':') ? "https://[%s]:%u" : "https://%s:%u", host, port);
}

struct process {
    struct arena arena;
    struct settings settings;
    struct server server;
    struct backends backends;
    struct http http;
    size_t started_services;
    _Atomic bool has_drained;
};

static bool choose_certificate(struct process *process, struct err *err)
{
    struct server *server = &process->server;
    const char *unpinned = path_join(&process->arena, server->data_dir, UNPINNED_FILE);
    if (process->settings.cert)
        return certificate_use_files(process->settings.cert, process->settings.key, err) &&
               file_replace(unpinned, span_of(""), 0600, err);
    unlink(unpinned);
    server->join.pin = server->authority.pin;
    const char *pem =
        authority_issue(&server->authority, &process->arena,
                        host_of(&process->arena, server->join.url + strlen("https://")), err);
    return pem && certificate_use(span_of(pem), span_of(pem), err);
}

static bool start_services(struct process *process, struct err *err)
{
    const struct route **routes = NEW(&process->arena, const struct route *, COUNT(services) + 1);
    process->http = (struct http){ routes, &process->server, process->server.tokens };
    for (size_t i = 0; i < COUNT(services); i = ++process->started_services) {
        routes[i] = services[i]->routes;
        if (services[i]->start && !services[i]->start(&process->server, &process->arena, err))
            return false;
    }
    return true;
}

static void stop_services(struct process *process)
{
    for (size_t i = 0; i < process->started_services; i++)
        if (services[i]->stop)
            services[i]->stop(&process->server);
}

static bool start(struct process *process, struct err *err)
{
    struct arena *arena = &process->arena;
    struct server *server = &process->server;
    const char *address = process->settings.listen, *host = host_of(arena, address);
    unsigned port;
    int listener = http_listen(host, strrchr(address, ':') + 1, &port, err);
    if (listener < 0)
        return false;
    server->join.url = server->join.url ?: default_url(arena, host, port);
    server->chunks = chunk_index_new(arena);
    if (!join_check_url(server->join.url, err) || !choose_certificate(process, err) ||
        !start_services(process, err) ||
        !file_replace(path_join(arena, server->data_dir, URL_FILE), span_of(server->join.url), 0600,
                      err) ||
        !http_start(&process->http, listener, err))
        return false;
    LOG("listening", "url", server->join.url, "port", arena_printf(arena, "%u", port));
    return true;
}

/* What may block has a thread apart from the scheduler's clock. */
static void *keep_house(void *context)
{
    struct process *process = context;
    const struct settings *settings = &process->settings;
    for (struct err err; !process->has_drained; clock_sleep_ms(TICK_MS)) {
        backends_tend(&process->server);
        if (settings->cert && !certificate_use_files(settings->cert, settings->key, &err))
            LOG("error", "message", err.text);
    }
    return NULL;
}

static bool has_drained(struct process *process, int64_t *deadline_ms)
{
    if (!daemon_is_stopping())
        return false;
    if (!*deadline_ms) {
        *deadline_ms = clock_ms() + (int64_t)process->settings.drain_s * 1000;
        LOG("draining", "url", process->server.join.url);
    }
    return (!scheduler_drain(process->server.scheduler) && !process->http.client_posts) ||
           clock_ms() >= *deadline_ms || daemon_is_stopping() > 1;
}

static void serve(struct process *process)
{
    pthread_t housekeeper = thread_start(keep_house, process);
    for (int64_t deadline_ms = 0; !has_drained(process, &deadline_ms); clock_sleep_ms(TICK_MS)) {
        scheduler_tick(process->server.scheduler, clock_ms());
        http_tick(&process->http);
    }
    process->has_drained = true;
    pthread_join(housekeeper, NULL);
    http_stop(&process->http);
}

/* Each connection has a thread, and glibc would keep up to 230 KB of freed memory for each. It
 * reads the setting only as a program starts, and not at all in one that has gained privileges. */
static void start_again_with_small_thread_caches(char **argv)
{
    ARENA(arena);
    struct strs env = env_current(&arena);
    const char *program = path_real(&arena, "/proc/self/exe");
    if (!program || getauxval(AT_SECURE) || strstr(env_value("GLIBC_TUNABLES") ?: "", "tcache"))
        return;
    env_prepend(&arena, &env, "GLIBC_TUNABLES", "glibc.malloc.tcache_max=128");
    execve(program, argv, (char *const *)env.at);
}

int main(int argc, char **argv)
{
    struct process process = { 0 };
    struct server *server = &process.server;
    struct err err;
    if (argc > 1 && text_is(argv[1], "token"))
        return token_command(argv + 2);
    start_again_with_small_thread_caches(argv);
    process.settings = read_settings(&process.arena, argv + 1, server, &process.backends);
    bool ok = daemon_begin(server->data_dir, &err);
    if (ok) {
        if ((ok = backends_open(&process.backends, server, &process.arena, &err) &&
                  start(&process, &err)))
            serve(&process);
        stop_services(&process);
        backends_close(&process.backends, server);
    }
    arena_release(&process.arena);
    return ok ? 0 : err_report(&err);
}
