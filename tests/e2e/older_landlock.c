/* Preloaded into a worker, to make the kernel seem to have the Landlock ABI in LANDLOCK_ABI.
 * The worker then asks the kernel for no more than that ABI has. With 0, Landlock is turned off. */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>

long syscall(long number, long a, long b, long c, long d, long e, long f)
{
    const char *seeming = getenv("LANDLOCK_ABI");
    long (*next)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    long result = next(number, a, b, c, d, e, f);
    if (number != SYS_landlock_create_ruleset || a || !seeming)
        return result;
    long abi = strtol(seeming, NULL, 10);
    errno = EOPNOTSUPP;
    return !abi ? -1 : abi < result ? abi : result;
}
