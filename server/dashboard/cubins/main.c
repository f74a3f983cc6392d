/* rnvcc-cubins: prints the resource report of a job's cubins. A job can make any bytes, so they are
 * read here, where nothing can be opened, and not in the server, which holds the farm's keys.
 * Standard input has the job's messages and then each cubin, as byte strings. */
#include "base/file.h"
#include "base/map.h"
#include "base/wire.h"
#include "report/cubin.h"
#include "report/ptxas_log.h"
#include "report/rows.h"
#include <errno.h>
#include <seccomp.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MOST_KERNELS = 2000, MOST_SECONDS = 10, MOST_MEMORY = 1 << 30 };

static bool limit(int resource, rlim_t value)
{
    return setrlimit(resource, &(struct rlimit){ value, value }) == 0 || errno == EPERM;
}

static bool confine(struct err *err)
{
    static const int allowed[] = { SCMP_SYS(write),  SCMP_SYS(brk),         SCMP_SYS(mmap),
                                   SCMP_SYS(munmap), SCMP_SYS(mremap),      SCMP_SYS(madvise),
                                   SCMP_SYS(futex),  SCMP_SYS(sigaltstack), SCMP_SYS(exit_group) };
    scmp_filter_ctx filter = must_have(seccomp_init(SCMP_ACT_ERRNO(EPERM)));
    bool ok = limit(RLIMIT_CPU, MOST_SECONDS) && limit(RLIMIT_CORE, 0);
#ifdef LIMITS_MEMORY
    ok = ok && limit(RLIMIT_AS, MOST_MEMORY);
#endif
    for (size_t i = 0; i < COUNT(allowed); i++)
        ok = ok && seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0) == 0;
    ok = ok && seccomp_load(filter) == 0;
    seccomp_release(filter);
    return ok || err_errno(err, "cannot confine itself");
}

/* A job may assemble one kernel twice, for two outputs. */
static struct kernels distinct(const struct kernels *all, struct arena *arena)
{
    struct kernels kept = { 0 };
    struct map seen = { 0 };
    EACH (kernel, all) {
        BUF(identity);
        buf_add_span(&identity, kernel_key(arena, kernel->symbol, kernel->arch));
        buf_printf(&identity, " %ld %ld %ld", kernel->registers, kernel->shared, kernel->stack);
        if (map_mark(arena, &seen, buf_span(&identity)))
            *LIST_ADD(arena, &kept) = *kernel;
    }
    return kept;
}

static bool report(struct err *err)
{
    ARENA(arena);
    BUF(input);
    struct kernels kernels = { 0 };
    if (!fd_read(STDIN_FILENO, &input))
        return err_errno(err, "cannot read its input");
    json_object_seed(0);
    if (!confine(err))
        return false;
    struct wire in = { buf_span(&input), false };
    struct span messages = get_bytes(&in);
    while (in.rest.n) {
        /* The copy is aligned. ptxas also writes things that are no cubins. */
        struct span bytes = span_copy(&arena, get_bytes(&in));
        if (cubin_starts(bytes) && !cubin_read(&(struct cubin){ 0 }, bytes, &arena, &kernels, err))
            return false;
    }
    kernels = distinct(&kernels, &arena);
    size_t all = kernels.n;
    kernels.n = all < MOST_KERNELS ? all : MOST_KERNELS;
    EACH (kernel, &kernels)
        kernel->file = "";
    ptxas_log_apply(messages, &kernels);
    JSON(json, json_pack("{s:o,s:I}", "kernels", rows_make(&kernels, "", (struct launch){ 0 }),
                         "left_out", (json_int_t)(all - kernels.n)));
    json_dumpf(json, stdout, JSON_COMPACT);
    return fflush(stdout) == 0 || err_errno(err, "cannot write the report");
}

int main(void)
{
    struct err err;
    /* Exit handlers, such as a leak checker's, need calls that are now refused. */
    _exit(report(&err) ? 0 : err_report(&err));
}
