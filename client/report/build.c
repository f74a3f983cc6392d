#include "report/build.h"
#include "base/digest.h"
#include "base/env.h"
#include "base/file.h"
#include "base/machine.h"
#include "base/proc.h"
#include "base/thread.h"
#include "base/wire.h"
#include "plan/args.h"
#include "report/ptxas_log.h"
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

/* A build mostly waits for the farm. */
enum { BUILDS_PER_CORE = 2 };

struct builder {
    struct builds *builds;
    _Atomic size_t *next;
    const char *dir;
    struct arena arena;
};

void build_add_target(struct build *build, struct arena *arena, struct arch arch)
{
    strs_add(arena, &build->words, args_gencode(arena, arch_text(arena, arch)));
}

static struct digest_hex name_of(const struct build *build, struct arena *arena)
{
    BUF(identity);
    put_text(&identity, path_real(arena, "."));
    put_texts(&identity, &build->words);
    EACH (input, &build->inputs)
        put_bytes(&identity, input->bytes);
    struct digest digest = digest_of(buf_span(&identity));
    return digest_hex(&digest);
}

static bool run_in(struct build *build, const char *dir, struct arena *arena)
{
    CAPTURE(capture);
    VIEW(output);
    struct strs argv = { 0 }, env = env_current(arena);
    const char *output_path = path_join(arena, dir, "out.fatbin");
    strs_add_all(arena, &argv,
                 STRS(path_sibling(arena, "rnvcc"), "-fatbin", "-Xptxas", "-v", "-o", output_path));
    strs_add_all(arena, &argv, build->words.at);
    EACH (input, &build->inputs) {
        const char *path =
            arena_printf(arena, "%s/in%td.%s", dir, input - build->inputs.at, input->extension);
        if (!file_replace(path, input->bytes, 0600, &build->err))
            return false;
        strs_add(arena, &argv, path);
    }
    /* The words already hold these. */
    env_set(arena, &env, "NVCC_PREPEND_FLAGS", NULL);
    env_set(arena, &env, "NVCC_APPEND_FLAGS", NULL);
    if (!proc_capture(&(struct proc){ .argv = argv.at, .env = env.at }, &capture, &build->err))
        return false;
    buf_add_span(&capture.errors, buf_span(&capture.out));
    build->log = span_copy(arena, buf_span(&capture.errors));
    if (capture.status)
        return err_set(&build->err, ERR_INVALID, "the compiler ended with status %d",
                       capture.status);
    if (!view_open(&output, output_path, &build->err))
        return false;
    build->fatbin = span_copy(arena, output.bytes);
    return true;
}

static bool run(struct build *build, const char *parent, struct arena *arena)
{
    /* The output's path is part of what the cache knows a call by, so it cannot be a random one.
     * Equal builds therefore take turns; 256 lock files serve them all. */
    struct digest_hex name = name_of(build, arena);
    const char *dir = arena_printf(arena, "%s/%.16s", parent, name.text),
               *lock_path = arena_printf(arena, "%s/%.2s.lock", parent, name.text);
    if (!dir_make(parent, 0700, &build->err))
        return false;
    FD(lock, open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return err_errno(&build->err, "cannot lock '%s'", lock_path);
    bool ok = dir_make(dir, 0700, &build->err) && run_in(build, dir, arena);
    dir_remove(dir);
    return ok;
}

static void *work(void *argument)
{
    struct builder *builder = argument;
    for (size_t i; (i = (*builder->next)++) < builder->builds->n;)
        builder->builds->at[i].ok = run(&builder->builds->at[i], builder->dir, &builder->arena);
    return NULL;
}

void builds_run(struct builds *builds, const char *dir, struct arena *arena)
{
    _Atomic size_t next = 0;
    size_t most = BUILDS_PER_CORE * machine_cores(), n = builds->n < most ? builds->n : most;
    struct builder *builders = NEW(arena, struct builder, n);
    for (size_t i = 0; i < n; i++)
        builders[i] = (struct builder){ builds, &next, dir };
    thread_each(work, builders, n, sizeof *builders);
    EACH (build, builds) {
        build->fatbin = span_copy(arena, build->fatbin);
        build->log = span_copy(arena, build->log);
        ptxas_log_print_others(build->log, stderr);
    }
    for (size_t i = 0; i < n; i++)
        arena_release(&builders[i].arena);
}
