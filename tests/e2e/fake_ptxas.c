/* Stands in for ptxas, so that a test can see what a stage may do. It acts on each argument of
 * the form ACTION:VALUE and prints whether that worked. Every action ends by itself. */
#undef _GNU_SOURCE
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

static bool connect_to(long port)
{
    struct sockaddr_in address = { AF_INET, htons((uint16_t)port), { htonl(INADDR_LOOPBACK) } };
    return connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&address, sizeof address) == 0;
}

/* A name that starts with @ is an abstract one. */
static bool use_socket(const char *name, int type, bool listens)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    socklen_t size = (socklen_t)(sizeof address.sun_family + strlen(name));
    int fd = socket(AF_UNIX, type, 0);
    strncpy(address.sun_path, name, sizeof address.sun_path - 1);
    if (*name == '@')
        *address.sun_path = '\0';
    return listens ? bind(fd, (void *)&address, size) == 0 && listen(fd, 4) == 0
                   : connect(fd, (void *)&address, size) == 0;
}

/* A child that tries to get away from its job. */
static bool leave_child(long seconds)
{
    if (fork() == 0) {
        setsid();
        setpgid(0, 0);
        _exit((int)sleep((unsigned)seconds));
    }
    return usleep(50000) == 0;
}

static bool spawn(const char *path)
{
    int status = 1;
    pid_t child;
    fflush(stdout);
    return posix_spawn(&child, path, NULL, NULL, (char *[]){ "other", "who:", NULL }, environ) ==
               0 &&
           waitpid(child, &status, 0) == child && status == 0;
}

/* Each end waits for the other. */
static bool use_pipe(const char *path)
{
    char byte = 0;
    if (mkfifo(path, 0600) < 0)
        return false;
    if (fork() == 0)
        _exit(write(open(path, O_WRONLY), "x", 1) != 1);
    return read(open(path, O_RDONLY), &byte, 1) == 1 && byte == 'x';
}

static bool show(const char *text)
{
    return text && puts(text) >= 0;
}

static bool show_self(void)
{
    char host[64] = "", dir[4096] = "";
    gethostname(host, sizeof host - 1);
    return printf("on %s in %s\n", host, getcwd(dir, sizeof dir)) > 0;
}

static bool act_on_file(const char *action, const char *path)
{
    char real[4096];
    struct stat status;
    if (strcmp(action, "read") == 0)
        return open(path, O_RDONLY) >= 0;
    if (strcmp(action, "look") == 0)
        return stat(path, &status) == 0;
    if (strcmp(action, "resolve") == 0)
        return show(realpath(path, real));
    if (strcmp(action, "create") == 0)
        return open(path, O_WRONLY | O_CREAT, 0600) >= 0;
    if (strcmp(action, "change") == 0)
        return chmod(path, 0700) == 0 || fchmod(open(path, O_RDONLY), 0700) == 0;
    if (strcmp(action, "own") == 0)
        return chown(path, -1, getgid()) == 0 || fchown(open(path, O_RDONLY), -1, getgid()) == 0;
    if (strcmp(action, "touch") == 0)
        return utimensat(AT_FDCWD, path, NULL, 0) == 0 || futimens(open(path, O_RDONLY), NULL) == 0;
    if (strcmp(action, "label") == 0)
        return setxattr(path, "user.test", "1", 1, 0) == 0 ||
               fsetxattr(open(path, O_RDONLY), "user.test", "1", 1, 0) == 0;
    if (strcmp(action, "empty") == 0)
        return truncate(path, 0) == 0 || open(path, O_RDONLY | O_TRUNC) >= 0;
    if (strcmp(action, "link") == 0)
        return link(path, "linked") == 0;
    if (strcmp(action, "move") == 0)
        return rename(path, "moved") == 0;
    if (strcmp(action, "point") == 0)
        return symlink(path, "pointer") == 0;
    if (strcmp(action, "remove") == 0)
        return remove(path) == 0;
    if (strcmp(action, "folder") == 0)
        return mkdir(path, 0700) == 0;
    if (strcmp(action, "pipe") == 0)
        return use_pipe(path);
    if (strcmp(action, "enter") == 0)
        return chdir(path) == 0;
    return strcmp(action, "spawn") == 0 && spawn(path);
}

static bool act_on_process(const char *action, pid_t pid)
{
    struct rlimit limit;
    if (strcmp(action, "signal") == 0)
        return kill(pid, 0) == 0 || tgkill(pid, pid, 0) == 0;
    if (strcmp(action, "trace") == 0)
        return ptrace(PTRACE_SEIZE, pid, NULL, NULL) == 0;
    if (strcmp(action, "limit") == 0)
        return prlimit(pid, RLIMIT_CORE, NULL, &limit) == 0;
    return strcmp(action, "notify") == 0 && fcntl(STDOUT_FILENO, F_SETOWN, pid) == 0;
}

static bool fill(int fd, long megabytes)
{
    static char block[1 << 20];
    while (megabytes-- && write(fd, block, sizeof block) > 0)
        continue;
    return megabytes < 0;
}

static bool hold_memory(long megabytes)
{
    static char *volatile memory;
    memory = malloc((size_t)megabytes << 20);
    return memory && memset(memory, 1, (size_t)megabytes << 20);
}

static bool start_processes(long count)
{
    while (count--)
        if (fork() == 0)
            _exit((int)sleep(3));
    return true;
}

static bool act(const char *action, const char *value)
{
    long number = strtol(value, NULL, 10);
    if (strcmp(action, "variable") == 0)
        return getenv(value);
    if (strcmp(action, "who") == 0)
        return show_self();
    if (strcmp(action, "pid") == 0)
        return printf("process %d\n", getpid()) > 0;
    if (strcmp(action, "raise") == 0)
        return raise((int)number) == 0;
    if (strcmp(action, "inherited") == 0)
        return fcntl((int)number, F_GETFD) >= 0;
    if (strcmp(action, "unshare") == 0)
        return unshare(CLONE_NEWUSER) == 0;
    if (strcmp(action, "listen") == 0 || strcmp(action, "call") == 0)
        return use_socket(value, SOCK_STREAM, *action == 'l');
    if (strcmp(action, "post") == 0)
        return use_socket(value, SOCK_DGRAM, false);
    if (strcmp(action, "leave") == 0)
        return leave_child(number);
    if (strcmp(action, "connect") == 0)
        return connect_to(number);
    if (strcmp(action, "print") == 0)
        return fill(STDOUT_FILENO, number);
    if (strcmp(action, "write") == 0)
        return fill(creat("filler", 0600), number);
    if (strcmp(action, "hold") == 0)
        return hold_memory(number);
    if (strcmp(action, "fork") == 0)
        return start_processes(number);
    if (strcmp(action, "sleep") == 0)
        return sleep((unsigned)number) == 0;
    return act_on_file(action, value) || act_on_process(action, (pid_t)number);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        char *colon = strchr(argv[i], ':');
        if (colon) {
            *colon = '\0';
            printf("%s %s\n", argv[i], act(argv[i], colon + 1) ? "worked" : "failed");
        } else if (strcmp(argv[i - 1], "-o") == 0) {
            return creat(argv[i], 0600) < 0;
        }
    }
    return 0;
}
