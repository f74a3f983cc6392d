#include "api.h"
#include "base/clock.h"
#include "base/options.h"
#include "base/thread.h"
#include "net/daemon.h"
#include "net/join.h"
#include "net/log.h"
#include "token_command.h"
#include <unistd.h>

enum { TICK_MS = 200 };

static const struct service *const services[] = { &core_service, &compile_service,
                                                  &dashboard_service, &toolkit_service };

struct settings {
    const char *data, *listen, *url;
    uint64_t cache_size;
    struct strs toolkits;
};

static struct settings read_settings(struct arena *arena, char **argv)
{
    struct settings settings = { .listen = "127.0.0.1:7433", .cache_size = 20ULL << 30 };
    const struct command_spec command = {
        "rnvcc-server --data DIR [--listen HOST:PORT]\n"
        "       rnvcc-server token create|list|revoke --data DIR ...",
        "Serves a compile farm over HTTPS. The first start makes the farm's CA.",
        (const struct option_spec[]){
            { "--data", "DIR", "holds the CA, the tokens and the cache", .text = &settings.data },
            { "--listen", "HOST:PORT", "the address to serve (127.0.0.1:7433)",
              .text = &settings.listen },
            { "--url", "URL", "how others reach it, for join strings (from --listen)",
              .text = &settings.url },
            { "--cache-size", "SIZE", "the most disk space for the cache (20G)",
              .number = &settings.cache_size },
            { "--offer-toolkit", "DIR", "a CUDA toolkit that clients may pull",
              .list = &settings.toolkits },
            { 0 } },
        OPERANDS_NONE
    };
    options_parse(arena, &command, argv);
    if (!settings.data)
        options_refuse(&command, "give --data");
    if (!strchr(settings.listen, ':'))
        options_refuse(&command, "--listen needs HOST:PORT, not '%s'", settings.listen);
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
    char name[256] = "localhost";
    if (text_matches(host, STRS("", "0.0.0.0", "::"))) {
        gethostname(name, sizeof name - 1);
        host = name;
    }
    return arena_printf(arena, strchr(host, ':') ? "https://[%s]:%u" : "https://%s:%u", host, port);
}

static bool start(struct arena *arena, struct settings *settings, struct server *server,
                  struct http *http, struct err *err)
{
    unsigned port;
    const char *host = host_of(arena, settings->listen);
    int listener = http_listen(host, strrchr(settings->listen, ':') + 1, &port, err);
    if (listener < 0)
        return false;
    settings->url = settings->url ? settings->url : default_url(arena, host, port);
    server->join = (struct join){ settings->url, server->authority.pin };
    for (size_t i = 0; i < COUNT(services); i++)
        if (services[i]->start && !services[i]->start(server, arena, err))
            return false;
    return join_check_url(settings->url, err) &&
           (http->identity_pem =
                authority_issue(&server->authority, arena,
                                host_of(arena, settings->url + strlen("https://")), err)) &&
           file_replace(path_join(arena, settings->data, URL_FILE), span_of(settings->url), 0600,
                        err) &&
           http_start(http, listener, err);
}

static void *keep_house(void *context)
{
    struct server *server = context;
    for (; !daemon_is_stopping(); clock_sleep_ms(TICK_MS))
        store_root_trim(server->stores);
    return NULL;
}

int main(int argc, char **argv)
{
    ARENA(arena);
    if (argc > 1 && text_is(argv[1], "token"))
        return token_command(argv + 2);
    struct settings settings = read_settings(&arena, argv + 1);
    struct server server = { .chunks = chunk_index_new(&arena),
                             .data_dir = settings.data,
                             .offered_toolkits = settings.toolkits };
    struct err err;
    if (!daemon_begin(settings.data, &err) ||
        !authority_open(&server.authority, &arena, settings.data, &err) ||
        !(server.stores = store_root_open(&arena, path_join(&arena, settings.data, "cache"),
                                          settings.cache_size, &err)))
        return err_report(&err);
    SCOPED(tokens_release) struct tokens *tokens = tokens_open(settings.data, &err);
    const struct route *routes[COUNT(services) + 1] = { 0 };
    for (size_t i = 0; i < COUNT(services); i++)
        routes[i] = services[i]->routes;
    struct http http = { routes, &server, server.tokens = tokens, NULL, NULL };
    server.scheduler = scheduler_new(clock_ms());
    bool started = tokens && start(&arena, &settings, &server, &http, &err);
    if (started) {
        LOG("listening", "url", settings.url);
        pthread_t housekeeper = thread_start(keep_house, &server);
        for (; !daemon_is_stopping(); clock_sleep_ms(TICK_MS))
            scheduler_tick(server.scheduler, clock_ms());
        http_stop(&http);
        for (size_t i = 0; i < COUNT(services); i++)
            if (services[i]->stop)
                services[i]->stop(&server);
        pthread_join(housekeeper, NULL);
    }
    scheduler_free(server.scheduler);
    return started ? 0 : err_report(&err);
}
