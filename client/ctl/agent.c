#include "ctl/agent.h"
#include "base/clock.h"
#include "base/thread.h"
#include "home/stats.h"
#include "net/daemon.h"
#include "net/json.h"
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { IDLE_MS = 600000, CHECK_MS = 100, PROBE_MS = 1000, STOP_MS = 2000 };

struct agent {
    struct uploader uploader;
    struct err bad_join; /* set if the join string cannot be used */
    _Atomic uint64_t *counters;
    _Atomic unsigned active;
    _Atomic int64_t used_ms;

    pthread_mutex_t lock;
    struct err outage; /* while set, calls do not wait for the farm */
    enum err_code told;
};

struct connection {
    struct agent *agent;
    int socket;
};

static void *probe(void *context)
{
    struct agent *agent = context;
    for (struct err err = { ERR_UNREACHABLE, "" }; err.code == ERR_UNREACHABLE;) {
        clock_sleep_ms(PROBE_MS);
        json_decref(farm_get_json(agent->uploader.farm, "/v1/status", &err));
    }
    LOCKED(&agent->lock);
    agent->outage.code = ERR_NONE;
    return NULL;
}

static bool is_worth_trying(struct agent *agent, bool insist, struct err *err)
{
    LOCKED(&agent->lock);
    if (agent->bad_join.code || (agent->outage.code && !insist))
        *err = agent->bad_join.code ? agent->bad_join : agent->outage;
    return !err->code;
}

/* Gives whether the user has yet to hear of this failure. */
static bool take_note(struct agent *agent, enum agent_request kind, const struct err *err)
{
    LOCKED(&agent->lock);
    if (err->code == ERR_UNREACHABLE && !agent->outage.code) {
        agent->outage = *err;
        thread_detach(probe, agent);
    }
    if (kind != AGENT_RUN_JOB || err->code == ERR_CANCELLED || agent->told == err->code)
        return false;
    agent->told = err->code;
    return true;
}

static void answer(struct agent *agent, int socket, struct span request)
{
    ARENA(arena);
    BUF(fields);
    BUF(reply);
    struct err err = { 0 };
    struct traffic traffic = { 0 };
    struct agent_call call = { &arena, agent->uploader, { request, false }, &fields, false };
    enum agent_request kind = get_below(&call.in, AGENT_REQUESTS);
    call.insist = get_number(&call.in);
    call.uploader.cancel_socket = socket;
    call.uploader.traffic = &traffic;
    call.uploader.files = &(struct map){ 0 };
    if (is_worth_trying(agent, call.insist, &err) && agent_handle(kind, &call, &err))
        err.code = ERR_NONE;
    agent->counters[COUNT_BYTES_SENT] += traffic.sent;
    agent->counters[COUNT_BYTES_RECEIVED] += traffic.received;
    put_err(&reply, &err);
    put_number(&reply, take_note(agent, kind, &err));
    buf_add_span(&reply, buf_span(&fields));
    frame_send(socket, buf_span(&reply));
}

static void *serve(void *context)
{
    BUF(request);
    struct connection *connection = context;
    struct agent *agent = connection->agent;
    if (agent_peer_is_owner(connection->socket) && frame_receive(connection->socket, &request))
        answer(agent, connection->socket, buf_span(&request));
    close(connection->socket);
    free(connection);
    agent->used_ms = clock_ms();
    agent->active--;
    return NULL;
}

static void accept_one(struct agent *agent, int listener)
{
    int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (socket < 0)
        return;
    struct connection *connection = must_have(malloc(sizeof *connection));
    *connection = (struct connection){ agent, socket };
    agent->active++;
    thread_detach(serve, connection);
}

static void accept_until_idle(struct agent *agent, int listener, int dir)
{
    /* With its socket gone, as when the home is removed, nobody can reach it again. */
    while (!daemon_is_stopping() && (agent->active || (clock_ms() - agent->used_ms < IDLE_MS &&
                                                       faccessat(dir, "socket", F_OK, 0) == 0)))
        if (poll(&(struct pollfd){ listener, POLLIN, 0 }, 1, CHECK_MS) > 0)
            accept_one(agent, listener);
    unlinkat(dir, "socket", 0);
    close(listener);
    for (int64_t deadline = clock_ms() + STOP_MS; agent->active && clock_ms() < deadline;)
        clock_sleep_ms(1);
}

static int listen_in(int dir, struct err *err)
{
    struct sockaddr_un address = agent_address(dir);
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    unlinkat(dir, "socket", 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, SOMAXCONN) < 0) {
        err_errno(err, "cannot listen on a socket");
        fd_close(&listener);
    }
    return listener;
}

/* It must not keep a build's pipes open, or its directory in use. */
static bool let_go(int ready, struct err *err)
{
    FD(nothing, open("/dev/null", O_RDWR));
    return (chdir("/") == 0 && dup2(nothing, STDIN_FILENO) >= 0 &&
            dup2(nothing, STDOUT_FILENO) >= 0 && dup2(nothing, STDERR_FILENO) >= 0 &&
            write(ready, "", 1) == 1) ||
           err_errno(err, "cannot leave the terminal");
}

static bool run(struct arena *arena, int ready, struct err *err)
{
    static struct agent agent = { .lock = PTHREAD_MUTEX_INITIALIZER };
    struct settings settings;
    struct join join;
    if (!settings_load(&settings, arena, err))
        return false;
    const char *join_text = settings_join_text(&settings, arena) ?: "",
               *path = agent_dir(&settings, arena, join_text);
    if (!daemon_begin(path, err))
        return err->code == ERR_BUSY && let_go(ready, err);
    if (!(agent.uploader.cache.root = settings_open_cache(&settings, arena, err)))
        return false;
    if (join_parse(span_of(join_text), arena, &join, &agent.bad_join))
        agent.uploader.farm = farm_new(&join);
    else
        agent.bad_join.code = ERR_TOKEN;
    agent.uploader.cache.owner = CACHE_OWNER;
    agent.uploader.sent = chunk_index_new(arena);
    agent.counters = stats_open(&settings);
    agent.used_ms = clock_ms();
    FD(dir, open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
    int listener = listen_in(dir, err);
    if (listener < 0 || !let_go(ready, err))
        return false;
    accept_until_idle(&agent, listener, dir);
    return true;
}

int agent_start(void)
{
    static struct arena arena;
    struct err err;
    int ready[2];
    char byte;
    closefrom(STDERR_FILENO + 1);
    pid_t pid = pipe(ready) == 0 ? fork() : -1;
    if (pid < 0) {
        err_errno(&err, "cannot start a process");
        return err_report(&err);
    }
    close(ready[pid > 0]);
    if (pid > 0)
        return read(ready[0], &byte, 1) != 1;
    setsid();
    umask(077);
    /* Threads may still be at work, so nothing is torn down. */
    _exit(run(&arena, ready[1], &err) ? 0 : err_report(&err));
}
