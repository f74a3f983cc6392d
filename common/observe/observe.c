#include "observe/observe.h"
#include "base/embed.h"
#include "base/env.h"
#include "base/file.h"
#include "base/thread.h"
#include "observe/sighting.h"
#include <ctype.h>
#include <unistd.h>

EMBED(client_preload, PRELOAD_CLIENT_PATH)

/* Children reach our descriptors through /proc, so it does not matter which they close. */
static const char *path_of_fd(struct arena *arena, int fd)
{
    return arena_printf(arena, "/proc/%s/fd/%d", path_link_target(arena, "/proc/self") ?: "", fd);
}

static bool add_preload(struct arena *arena, struct strs *env, struct err *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int library = -1;
    LOCKED(&lock);
    if (library < 0)
        library = file_in_memory("rnvcc-preload", client_preload());
    const char *path = path_of_fd(arena, library), *others = env_get(env, "LD_PRELOAD");
    if (library < 0 || access(path, R_OK) < 0)
        return err_errno(err, "cannot reach our own files through /proc");
    env_set(arena, env, "LD_PRELOAD", others ? arena_printf(arena, "%s:%s", others, path) : path);
    return true;
}

bool overlay_env(struct arena *arena, struct strs *env, const char *root, struct err *err)
{
    env_set(arena, env, OVERLAY_VARIABLE, root);
    return add_preload(arena, env, err);
}

/* Programs whose output depends on nothing that the log does not show. */
static bool is_compiler_part(const char *path)
{
    ARENA(arena);
    /* Names come with a target before them and a version after: x86_64-linux-gnu-gcc-12. */
    struct strs words = strs_split(&arena, path_base(path), '-');
    EACH (word, &words)
        if (text_matches(*word, STRS("nvcc", "cudafe++", "cicc", "ptxas", "fatbinary", "gcc", "g++",
                                     "cc", "c++", "cc1", "cc1plus", "as", "clang", "clang++")))
            return true;
    return false;
}

/* Distributions put such a script in nvcc's place. It reads no variable. */
static bool only_passes_on(const char *program)
{
    VIEW(script);
    struct err ignored;
    struct span line, command = span_of("");
    if (!view_open(&script, program, &ignored) || !span_starts(script.bytes, "#!/bin/sh\n"))
        return false;
    for (struct span rest = script.bytes; span_next_line(&rest, &line);) {
        if (!(line = span_trim(line)).n || span_starts(line, "#"))
            continue;
        if (command.n)
            return false;
        command = line;
    }
    if (!span_starts(command, "exec /") || !span_ends(command, " \"$@\""))
        return false;
    for (size_t i = strlen("exec "); i < command.n - strlen(" \"$@\""); i++)
        if (!isalnum((unsigned char)command.at[i]) && !strchr("/._+-", command.at[i]))
            return false;
    return true;
}

static void learn_process(struct observation *observation, const char *path)
{
    facts_learn_contents(observation->facts, FACT_CODE, path, 0, observation->since_ns);
    if (is_compiler_part(path))
        return;
    observation->ran_others = true;
    if (text_matches(path_base(path), STRS("sh", "dash", "bash")))
        facts_learn(observation->facts, FACT_ENVIRONMENT, "");
    else
        facts_doubt(observation->facts, "%s ran, and what it depends on is unknown", path);
}

/* Variables that tools read but that cannot reach an output, or that are covered another way:
 * PATH by the searches, PWD by the key, and those of the display by the record. */
static bool is_inert_variable(const char *name)
{
    return text_matches(name, STRS("PATH", "PWD", "HOME", "TMPDIR", "TMP", "TEMP", "TEMPDIR",
                                   "MAKEFLAGS", "MFLAGS", "TERM", "TERMINFO*", "TERM_URLS",
                                   "COLORTERM", "COLUMNS", "LINES", "GCC_COLORS", "GCC_URLS",
                                   "NO_COLOR", "LANG", "LANGUAGE", "LC_*", "LIBRARY_PATH", "LPATH",
                                   "COLLECT_*", "LD_PRELOAD", "LD_LIBRARY_PATH", "RNVCC_*"));
}

static bool is_ours(const struct observation *observation, const char *path)
{
    return path_is_within(path, observation->scratch) ||
           text_matches(path,
                        STRS("/proc/*", "/sys/*", "/dev/null", "/dev/urandom", "/dev/tty", "."));
}

static void learn(struct observation *observation, const struct sighting *sighting,
                  const char *search)
{
    struct facts *facts = observation->facts;
    const char *subject = (const char *)(sighting + 1);
    if (is_ours(observation, subject))
        return;
    switch (sighting->kind) {
    case SAW_READ:
    case SAW_LIBRARY:
        facts_learn_contents(facts, sighting->kind == SAW_READ ? FACT_FILE : FACT_CODE, subject,
                             sighting->version, observation->since_ns);
        break;
    case SAW_PRESENT:
    case SAW_ABSENT:
        if ((facts_learn_presence(facts, subject) == FACT_ABSENT) != (sighting->kind == SAW_ABSENT))
            facts_doubt(facts, "%s came or went during the compile", subject);
        break;
    case SAW_LISTING:
        facts_learn(facts, FACT_LISTING, subject);
        break;
    case SAW_PROCESS:
        learn_process(observation, subject);
        break;
    case SAW_SEARCH:
        if ((subject = facts_learn_program(facts, subject, search)))
            facts_learn_contents(facts, FACT_CODE, subject, 0, observation->since_ns);
        break;
    case SAW_VARIABLE:
        if (!is_inert_variable(subject))
            facts_learn(facts, FACT_VARIABLE, subject);
        break;
    case SAW_WRITE:
        facts_doubt(facts, "a tool wrote %s", subject);
        break;
    case SAW_CLOCK:
        facts_doubt(facts, DOUBT_CLOCK);
        break;
    default:
        facts_doubt(facts, "a tool's look-up of '%s' cannot be followed", subject);
    }
}

static void read_log(struct observation *observation, const struct sighting_log *log,
                     const struct proc *proc)
{
    ARENA(arena);
    struct map seen = { 0 };
    struct strs env = { 0 };
    strs_add_all(&arena, &env, proc->env);
    uint64_t used = log->used, at = 0;
    bool was_loaded = false;
    while (used < SIGHTING_LOG_SIZE - sizeof *log && at < used) {
        const struct sighting *sighting = (const void *)(log->sightings + at);
        struct span whole = { (const char *)sighting, sighting->size };
        if (!sighting->size)
            break;
        /* A statically linked program logs nothing, though its children may. */
        if (!at && sighting->kind == SAW_PROCESS) {
            const char *first = (const char *)(sighting + 1);
            was_loaded =
                !is_compiler_part(first) || text_is(first, path_real(&arena, proc->program));
        }
        if (!at && sighting->kind == SAW_PROCESS && only_passes_on(proc->program)) {
            facts_learn_contents(observation->facts, FACT_CODE, (const char *)(sighting + 1), 0,
                                 observation->since_ns);
            observation->ran_others = true;
        } else if (!map_get(&seen, whole)) {
            map_put(&arena, &seen, whole, sighting);
            learn(observation, sighting, env_get(&env, "PATH"));
        }
        at += sighting->size;
    }
    if (!was_loaded || at != used) {
        observation->ran_others = true;
        facts_doubt(observation->facts, "%s cannot be observed", proc->program);
    }
}

bool observe(struct observation *observation, struct proc proc, struct capture *capture,
             struct err *err)
{
    ARENA(arena);
    VIEW(log);
    struct strs env = { 0 };
    FD(log_fd, file_in_memory("rnvcc-log", span_of("")));
    if (log_fd < 0 || ftruncate(log_fd, SIGHTING_LOG_SIZE) < 0)
        return err_errno(err, "cannot make a log in memory");
    strs_add_all(&arena, &env, proc.env);
    env_set(&arena, &env, SIGHTING_LOG_VARIABLE, path_of_fd(&arena, log_fd));
    env_set(&arena, &env, "TMPDIR", observation->scratch);
    if (!add_preload(&arena, &env, err))
        return false;
    proc.env = env.at;
    proc.program = proc.program ? proc.program : proc.argv[0];
    if (!proc_capture(&proc, capture, err))
        return false;
    if (!view_fd(&log, log_fd))
        return err_errno(err, "cannot read a log in memory");
    facts_learn_contents(observation->facts, FACT_CODE, proc.program, 0, observation->since_ns);
    facts_learn(observation->facts, FACT_REAL_PATH, proc.program);
    read_log(observation, (const void *)log.bytes.at, &proc);
    return true;
}
