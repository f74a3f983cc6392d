/* Local sockets, which NVIDIA's driver and sanitizer need. Landlock lets a process connect to any
 * of them, so the warden binds and connects a job's, under names that are the job's alone. */
#include "base/file.h"
#include "deeds.h"
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <xxhash.h>

/* Copies of the latest sockets that have no name or peer yet, since containers may refuse the call
 * that takes a descriptor from another process. Zero is an empty cell. */
static int fresh[64];

long socket_make(struct request *request)
{
    static size_t made;
    int type = (int)request->values[1], kind = type & ~(SOCK_CLOEXEC | SOCK_NONBLOCK);
    /* A datagram names its own destination, where we would not see it. */
    if ((int)request->values[0] != AF_UNIX || (kind != SOCK_STREAM && kind != SOCK_SEQPACKET))
        return -EAFNOSUPPORT;
    int fd = socket(AF_UNIX, type, 0), *cell = &fresh[made++ % COUNT(fresh)];
    long answer = request_give(request, fd, type & SOCK_CLOEXEC);
    if (*cell)
        close(*cell);
    *cell = fd < 0 ? 0 : fd;
    return answer;
}

static int *find_copy(const struct request *request)
{
    char link[PATH_MAX];
    struct stat theirs, ours;
    if (stat(request_link(request, (int)request->values[0], link), &theirs) == 0)
        for (int *cell = fresh; cell < fresh + COUNT(fresh); cell++)
            if (*cell && fstat(*cell, &ours) == 0 && ours.st_ino == theirs.st_ino &&
                ours.st_dev == theirs.st_dev)
                return cell;
    return NULL;
}

static struct sockaddr_un private_address(struct span name)
{
    static unsigned long long secret;
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    if (!secret && getrandom(&secret, sizeof secret, 0) < 0)
        must_have(NULL);
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "rnvcc-%llx-%llx", secret,
             (unsigned long long)XXH3_64bits(name.at, name.n));
    return address;
}

/* An empty file stands for a socket that has a path. */
static long check_path(struct request *request, const char *path, struct place *place)
{
    int failure = request_find(request, AT_FDCWD, path, place);
    if (failure || request->call->deed == DEED_CONNECT)
        return failure ?: answer_of(faccessat(AT_FDCWD, place->real, F_OK, AT_SYMLINK_NOFOLLOW));
    if (!place_is_replaceable(request->job, place))
        return -EROFS;
    FD(fd, open(place->real, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0700));
    return fd >= 0 ? 0 : errno == EEXIST ? -EADDRINUSE : -errno;
}

static long read_address(struct request *request, struct sockaddr_un *address)
{
    const size_t name_at = offsetof(struct sockaddr_un, sun_path);
    char given[sizeof *address + 1] = { 0 };
    struct place place;
    size_t size = (socklen_t)request->values[2];
    if (size <= name_at || size > sizeof *address)
        return -EINVAL;
    struct span name = { given + name_at, size - name_at };
    long failure = request_read(request, request->values[1], given, size);
    if (!failure && *name.at && !(failure = check_path(request, name.at, &place)))
        name = span_of(place.path);
    *address = private_address(name);
    return failure;
}

long socket_attach(struct request *request)
{
    struct sockaddr_un address;
    const struct sockaddr *any = (const struct sockaddr *)&address;
    int *copy = find_copy(request);
    long failure = copy ? read_address(request, &address) : -EINVAL;
    if (!failure)
        failure = answer_of(request->call->deed == DEED_BIND ? bind(*copy, any, sizeof address)
                                                             : connect(*copy, any, sizeof address));
    /* Or else the peer would never see it close. */
    if (!failure) {
        close(*copy);
        *copy = 0;
    }
    return failure;
}
