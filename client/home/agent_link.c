#include "home/agent_link.h"
#include "base/clock.h"
#include "base/env.h"
#include "base/file.h"
#include "base/machine.h"
#include "base/proc.h"
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum { START_MS = 10000, RETRY_MS = 5 };

const char *agent_dir(const struct settings *settings, struct arena *arena, const char *join_text)
{
    BUF(name);

    put_text(&name, RNVCC_VERSION);
    put_text(&name, join_text);
    put_text(&name, machine_name(arena));
    put_text(&name, settings->cache_dir);
    put_text(&name, path_link_target(arena, "/proc/self/ns/mnt"));
    for (const char *const *proxy =
             STRS("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY");
         *proxy; proxy++)
        put_text(&name, env_value(*proxy));
    struct digest digest = digest_of(buf_span(&name));
    return arena_printf(arena, "%s/" AGENT_DIR_PREFIX "%.16s", settings->run_dir,
                        digest_hex(&digest).text);
}

struct sockaddr_un agent_address(int dir_fd)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/socket", dir_fd);
    return address;
}

bool agent_peer_is_owner(int socket)
{
    struct ucred peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) == 0 &&
           peer.uid == geteuid();
}

static int try_connect(const char *dir)
{
    FD(dir_fd, open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC));
    struct sockaddr_un address = agent_address(dir_fd);
    int fd = dir_fd < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 &&
        (connect(fd, (struct sockaddr *)&address, sizeof address) < 0 || !agent_peer_is_owner(fd)))
        fd_close(&fd);
    return fd;
}

/* The command returns once an agent listens, or another is about to. */
static bool start_agent(struct err *err)
{
    ARENA(arena);
    CAPTURE(capture);
    struct proc proc = { .argv = STRS(path_sibling(&arena, "rnvcc-ctl"), "agent"),
                         .own_session = true };
    if (!proc_capture(&proc, &capture, err))
        return false;
    struct span said = span_trim(buf_span(&capture.errors));
    return !capture.status ||
           err_set(err, ERR_SYSTEM, "the agent did not start: %.*s", (int)said.n, said.at);
}

int agent_send(const struct agent_link *link, enum agent_request kind, struct span fields,
               struct err *err)
{
    BUF(request);
    put_number(&request, kind);
    put_number(&request, link->insist);
    buf_add_span(&request, fields);
    for (int64_t deadline = clock_ms() + START_MS, tries = 0; clock_ms() < deadline; tries++) {
        int fd = try_connect(link->dir);
        if (fd >= 0 && frame_send(fd, buf_span(&request)))
            return fd;
        fd_close(&fd);
        if (tries % 20)
            clock_sleep_ms(RETRY_MS);
        else if (!start_agent(err))
            return -1;
    }
    err_set(err, ERR_SYSTEM, "the agent in '%s' does not answer", link->dir);
    return -1;
}

static bool print_if_output(struct span frame)
{
    struct wire in = { frame, false };
    if (get_number(&in) != ERR_CODES)
        return false;
    fd_write(STDOUT_FILENO, get_bytes(&in));
    fd_write(STDERR_FILENO, get_bytes(&in));
    return true;
}

bool agent_receive(struct agent_link *link, int socket, struct arena *arena, struct wire *reply,
                   struct err *err)
{
    BUF(frame);
    link->is_news = true;
    do {
        if (!frame_receive(socket, &frame))
            return err_set(err, ERR_CANCELLED, "the agent stopped before it answered");
    } while (print_if_output(buf_span(&frame)));
    *reply = (struct wire){ span_copy(arena, buf_span(&frame)), false };
    get_err(reply, err);
    link->is_news = get_number(reply);
    return !err->code;
}

bool agent_ask(struct agent_link *link, enum agent_request kind, struct span fields,
               struct arena *arena, struct wire *reply, struct err *err)
{
    link->is_news = true;
    for (int attempt = 0; attempt < 2; attempt++) {
        FD(socket, agent_send(link, kind, fields, err));
        if (socket >= 0 && agent_receive(link, socket, arena, reply, err))
            return true;
        if (err->code != ERR_CANCELLED)
            break;
    }
    return false;
}
