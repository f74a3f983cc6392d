/* up and down: a farm of one server and one worker on this machine. */
#include "base/clock.h"
#include "base/env.h"
#include "base/file.h"
#include "base/proc.h"
#include "ctl/command.h"
#include "home/agent_link.h"
#include "home/nvcc.h"
#include "net/daemon.h"
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define EARLIER_LOGIN "earlier.login"
enum { START_MS = 60000, STOP_MS = 10000, URGE_MS = 300, CHECK_MS = 10 };

struct daemon {
    const char *name, *data, *log;
    pid_t started; /* by this command */
};

struct local_farm {
    struct invocation *invocation;
    struct arena *arena;
    struct err *err;
    const char *dir;
    struct daemon server, worker;
};

static struct daemon daemon_named(struct arena *arena, const char *dir, const char *name)
{
    return (struct daemon){ name, path_join(arena, dir, name),
                            arena_printf(arena, "%s/%s.log", dir, name), 0 };
}

static struct local_farm local_farm(struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    const char *dir = path_join(arena, invocation->settings.state_dir, "farm");
    return (struct local_farm){ invocation,
                                arena,
                                &invocation->err,
                                dir,
                                daemon_named(arena, dir, "server"),
                                daemon_named(arena, dir, "worker") };
}

static bool launch(struct local_farm *farm, struct daemon *daemon, const char *const *options)
{
    struct strs argv = { 0 }, env = env_current(farm->arena);
    FD(nothing, open("/dev/null", O_RDONLY | O_CLOEXEC));
    FD(log, open(daemon->log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600));
    if (log < 0)
        return err_errno(farm->err, "cannot write '%s'", daemon->log);
    env_set(farm->arena, &env, "RNVCC_JOIN", NULL);
    strs_add_all(
        farm->arena, &argv,
        STRS(path_sibling(farm->arena, arena_printf(farm->arena, "rnvcc-%s", daemon->name)),
             "--data", daemon->data));
    strs_add_all(farm->arena, &argv, options);
    struct proc proc = { .argv = argv.at,
                         .env = env.at,
                         .dir = "/",
                         .in = nothing,
                         .out = log,
                         .errors = log,
                         .own_session = true };
    if (!proc_start(&proc, farm->err))
        return false;
    daemon->started = proc.pid;
    return true;
}

/* Sleeps a little, unless the daemon has ended or the time is up. */
static bool is_starting(struct local_farm *farm, const struct daemon *daemon, int64_t deadline)
{
    BUF(log);
    if (clock_ms() < deadline &&
        (!daemon->started || waitpid(daemon->started, NULL, WNOHANG) == 0)) {
        clock_sleep_ms(CHECK_MS);
        return true;
    }
    file_read(daemon->log, &log, farm->err);
    struct span last = span_of("it gave no reason");
    for (struct span rest = buf_span(&log), line; span_next_line(&rest, &line);)
        last = span_trim(line);
    return err_set(farm->err, ERR_SYSTEM, "the %s did not start: %.*s", daemon->name, (int)last.n,
                   last.at);
}

static bool start_server(struct local_farm *farm, struct buf *url)
{
    const char *url_file = path_join(farm->arena, farm->server.data, "url");
    if (!daemon_find(farm->server.data)) {
        unlink(url_file);
        if (!launch(farm, &farm->server, STRS("--listen", "127.0.0.1:0")))
            return false;
    }
    for (int64_t deadline = clock_ms() + START_MS; !file_read(url_file, url, farm->err);)
        if (!is_starting(farm, &farm->server, deadline))
            return false;
    return true;
}

/* A role keeps its token from one start to the next; only the port changes. */
static bool get_join(struct local_farm *farm, const char *role, const char *url, const char **file,
                     struct join *join)
{
    CAPTURE(made);
    *file = arena_printf(farm->arena, "%s/%s.join", farm->dir, role);
    struct proc proc = { .argv = STRS(path_sibling(farm->arena, "rnvcc-server"), "token", "create",
                                      "--data", farm->server.data, "--role", role, "--name",
                                      arena_printf(farm->arena, "local-%s", role)) };
    if (!file_read(*file, &made.out, farm->err) && !proc_capture(&proc, &made, farm->err))
        return false;
    if (made.status)
        return err_set(farm->err, ERR_SYSTEM, "cannot make a token: %s", buf_span(&made.errors).at);
    if (!join_parse(buf_span(&made.out), farm->arena, join, farm->err))
        return false;
    join->url = url;
    return file_save_secret(*file, span_of(join_format(farm->arena, join)), farm->err);
}

static void stop(const char *data)
{
    pid_t pid;
    int64_t began = clock_ms();
    /* A second signal tells a worker not to wait for its stages. */
    for (int64_t next = began; (pid = daemon_find(data)) > 0; clock_sleep_ms(CHECK_MS))
        if (clock_ms() >= next) {
            kill(pid, clock_ms() - began > STOP_MS ? SIGKILL : SIGTERM);
            next += URGE_MS;
        }
}

static bool start_worker(struct local_farm *farm, const char *join_file, uint64_t slots)
{
    struct strs options = { 0 };
    struct nvcc nvcc;
    struct err ignored;
    /* One that outlived its server still has the old port. */
    if (farm->server.started || slots)
        stop(farm->worker.data);
    if (daemon_find(farm->worker.data))
        return true;
    strs_add_all(farm->arena, &options, STRS("--join-file", join_file));
    if (slots)
        strs_add(farm->arena, &options,
                 arena_printf(farm->arena, "--slots=%llu", (unsigned long long)slots));
    if (nvcc_find(&nvcc, farm->arena, &farm->invocation->settings, "rnvcc", NULL, &ignored))
        strs_add_all(farm->arena, &options,
                     STRS("--toolchain",
                          path_join(farm->arena, path_real(farm->arena, ".") ?: "/", nvcc.path)));
    return launch(farm, &farm->worker, options.at);
}

static bool await_worker(struct local_farm *farm, const struct join *join)
{
    SCOPED(farm_release) struct farm *server = farm_new(join);
    for (int64_t deadline = clock_ms() + START_MS; is_starting(farm, &farm->worker, deadline);) {
        JSON(status, farm_get_json(server, "/v1/status", farm->err));
        if (json_array_size(json_object_get(status, "workers")))
            return true;
        if (!status && farm->err->code != ERR_UNREACHABLE)
            break;
    }
    return false;
}

static bool is_logged_in_here(const struct local_farm *farm)
{
    BUF(login);
    BUF(own);
    return file_read(settings_login_file(&farm->invocation->settings, farm->arena), &login,
                     farm->err) &&
           file_read(path_join(farm->arena, farm->dir, "client.join"), &own, farm->err) &&
           span_equal(buf_span(&login), buf_span(&own));
}

/* A join string cannot be shown twice, so the one for another farm is kept for `down`. */
static bool set_login_aside(const struct local_farm *farm)
{
    BUF(login);
    return is_logged_in_here(farm) ||
           !file_read(settings_login_file(&farm->invocation->settings, farm->arena), &login,
                      farm->err) ||
           file_save_secret(path_join(farm->arena, farm->dir, EARLIER_LOGIN), buf_span(&login),
                            farm->err);
}

bool command_up(struct invocation *invocation)
{
    BUF(url);
    uint64_t slots = 0;
    const struct command_spec spec = {
        "rnvcc up [--slots N]",
        "Starts a server and a worker on loopback, logs in, and returns when they are ready.",
        (const struct option_spec[]){
            { "--slots", "N", "stages at once (this machine's cores)", .number = &slots }, { 0 } },
        OPERANDS_NONE
    };
    struct join client, worker;
    const char *client_file, *worker_file;
    if (!command_begin(invocation, &spec, NULL))
        return false;
    closefrom(STDERR_FILENO + 1);
    struct local_farm farm = local_farm(invocation);
    if (dir_make(farm.dir, 0700, farm.err) && set_login_aside(&farm) && start_server(&farm, &url) &&
        get_join(&farm, "worker", url.at, &worker_file, &worker) &&
        start_worker(&farm, worker_file, slots) &&
        get_join(&farm, "client", url.at, &client_file, &client) && await_worker(&farm, &client) &&
        command_save_login(invocation, span_of(join_format(farm.arena, &client))))
        return true;
    if (farm.server.started) {
        stop(farm.worker.data);
        stop(farm.server.data);
    }
    return false;
}

/* A login to the stopped farm would only make compiles report an outage. */
static void restore_login(const struct local_farm *farm)
{
    BUF(earlier);
    const char *path = settings_login_file(&farm->invocation->settings, farm->arena);
    const char *kept = path_join(farm->arena, farm->dir, EARLIER_LOGIN);
    if (!is_logged_in_here(farm))
        return;
    if (!file_read(kept, &earlier, farm->err))
        unlink(path);
    else if (file_save_secret(path, buf_span(&earlier), farm->err))
        unlink(kept);
}

bool command_down(struct invocation *invocation)
{
    const struct command_spec spec = {
        "rnvcc down",
        "Stops the farm that 'rnvcc up' started, and the agent. Caches stay, and the\nlogin from "
        "before 'rnvcc up' comes back.",
        NULL, OPERANDS_NONE
    };
    options_parse(invocation->arena, &spec, invocation->argv);
    settings_locate(&invocation->settings, invocation->arena);
    struct local_farm farm = local_farm(invocation);
    struct strs names = dir_names(farm.arena, invocation->settings.run_dir);
    EACH (name, &names)
        if (text_starts(*name, AGENT_DIR_PREFIX))
            stop(path_join(farm.arena, invocation->settings.run_dir, *name));
    stop(farm.worker.data);
    stop(farm.server.data);
    restore_login(&farm);
    return true;
}
