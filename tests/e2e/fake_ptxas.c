/* Stands in for ptxas, so that a test can see what a stage may do. It acts on each argument of
 * the form ACTION:VALUE and prints whether that worked. Every action ends by itself. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool connect_to(long port)
{
    struct sockaddr_in address = { AF_INET, htons((uint16_t)port), { htonl(INADDR_LOOPBACK) } };
    return connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&address, sizeof address) == 0;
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
    if (strcmp(action, "read") == 0)
        return open(value, O_RDONLY) >= 0;
    if (strcmp(action, "change") == 0)
        return chmod(value, 0700) == 0;
    if (strcmp(action, "variable") == 0)
        return getenv(value);
    if (strcmp(action, "signal") == 0)
        return kill((pid_t)number, 0) == 0;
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
    return strcmp(action, "sleep") == 0 && sleep((unsigned)number) == 0;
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
