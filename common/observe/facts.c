#include "observe/facts.h"
#include "base/env.h"
#include "base/file.h"
#include "base/resolver.h"
#include "observe/sighting.h"
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static bool has_contents(enum fact_kind kind)
{
    return kind == FACT_FILE || kind == FACT_CODE;
}

static bool has_value(enum fact_kind kind)
{
    return kind != FACT_ABSENT && kind != FACT_PRESENT;
}

static const char *whole_environment(struct arena *arena)
{
    struct strs all = env_current(arena), kept = { 0 };
    EACH (entry, &all)
        if (!text_matches(*entry, STRS("_=*", "OLDPWD=*", "SHLVL=*", "MAKEFLAGS=*", "MFLAGS=*",
                                       "MAKELEVEL=*", "RNVCC_*")))
            strs_add(arena, &kept, *entry);
    strs_sort(&kept);
    return strs_join(arena, &kept, "\n");
}

/* The state, as text, of a subject whose fact is not about contents; NULL if it has none. */
static const char *describe(const struct site *site, struct resolver *resolver, enum fact_kind kind,
                            const char *subject)
{
    struct arena *arena = resolver->arena;
    struct stat status;
    struct strs names;
    const char *path = NULL;
    switch (kind) {
    case FACT_VARIABLE:
        return getenv(subject);
    case FACT_ENVIRONMENT:
        return whole_environment(arena);
    case FACT_LISTING:
        names = dir_names(arena, subject);
        return strs_join(arena, &names, "/");
    case FACT_MODIFIED:
        return stat(subject, &status) < 0
                   ? NULL
                   : arena_printf(arena, "%lld %lld", (long long)status.st_mtime,
                                  (long long)status.st_size);
    case FACT_SEARCH:
        path = path_which(arena, subject, getenv("PATH"));
        break;
    default:
        path = path_join(arena, site->dir, subject);
        path = resolver_follow(resolver,
                               arena_printf(arena, "%s%s", path, kind == FACT_DIR ? "/." : ""));
    }
    return path ? site_share(site, arena, path) : NULL;
}

static struct digest value_now(const struct site *site, struct resolver *resolver,
                               enum fact_kind kind, const char *subject)
{
    const char *state = describe(site, resolver, kind, subject);
    return state ? digest_of(span_of(state)) : (struct digest){ 0 };
}

/* NULL if the fact is there already. */
static struct fact *add(struct facts *facts, enum fact_kind kind, const char *subject)
{
    BUF(name);
    put_number(&name, kind);
    put_text(&name, site_share(facts->site, facts->arena, subject));
    if (map_get(&facts->known, buf_span(&name)))
        return NULL;
    struct span kept = span_copy(facts->arena, buf_span(&name));
    map_put(facts->arena, &facts->known, kept, kept.at);
    struct fact *fact = LIST_ADD(facts->arena, &facts->list);
    *fact = (struct fact){ .kind = kind, .subject = kept.at + 1 };
    return fact;
}

void facts_doubt(struct facts *facts, const char *format, ...)
{
    char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (!facts->doubt)
        facts->doubt = arena_strdup(facts->arena, text);
}

void facts_learn(struct facts *facts, enum fact_kind kind, const char *subject)
{
    ARENA(arena);
    struct fact *fact = add(facts, kind, subject);
    if (fact)
        fact->value = value_now(facts->site, &(struct resolver){ &arena }, kind, subject);
}

static bool is_absent(int stat_result)
{
    return stat_result < 0 && (errno == ENOENT || errno == ENOTDIR);
}

/* One missing directory stands for every look-up below it. */
static const char *highest_absent(struct facts *facts, const char *path)
{
    struct stat status;
    for (const char *dir; strchr(path, '/'); path = dir) {
        dir = path_dir(facts->arena, path);
        const char *verdict = map_get(&facts->known, span_of(dir));
        if (!verdict) {
            verdict = is_absent(stat(dir, &status)) ? "absent" : "present";
            map_put(facts->arena, &facts->known, span_of(dir), verdict);
        }
        if (!text_is(verdict, "absent"))
            break;
    }
    return path;
}

enum fact_kind facts_learn_presence(struct facts *facts, const char *path)
{
    struct stat status;
    int failed = stat(path, &status);
    if (is_absent(failed)) {
        add(facts, FACT_ABSENT, highest_absent(facts, path));
        return FACT_ABSENT;
    }
    if (!failed && S_ISDIR(status.st_mode)) {
        facts_learn(facts, FACT_DIR, path);
        return FACT_DIR;
    }
    add(facts, FACT_PRESENT, path);
    return FACT_PRESENT;
}

void facts_learn_contents(struct facts *facts, enum fact_kind kind, const char *path,
                          uint64_t version, int64_t since_ns)
{
    struct stat status;
    bool found = stat(path, &status) == 0;
    if (found && S_ISDIR(status.st_mode)) {
        facts_learn(facts, FACT_DIR, path);
        return;
    }
    if (!found || !site_changed_before(&status, since_ns) ||
        (version && version != sighting_version(&status)))
        facts_doubt(facts, "%s changed during the compile", path);
    struct fact *fact = found ? add(facts, kind, path) : NULL;
    if (!fact)
        return;
    fact->stamp = site_stamp(&status);
    if (!site_digest(facts->site, path, &status, &fact->value))
        facts_doubt(facts, "%s is not a file that stays the same", path);
}

const char *facts_learn_program(struct facts *facts, const char *name, const char *search)
{
    const char *own = getenv("PATH"), *found = path_which(facts->arena, name, search);
    if (strchr(name, '/') || !search)
        return found;
    size_t added = strlen(search) - (own && text_ends(search, own) ? strlen(own) : 0);
    struct strs dirs = strs_split(facts->arena, arena_copy(facts->arena, search, added), ':');
    EACH (dir, &dirs) {
        if (!**dir)
            continue;
        const char *path = path_join(facts->arena, *dir, name);
        facts_learn_presence(facts, path);
        if (text_is(path, found))
            return found;
    }
    facts_learn(facts, FACT_SEARCH, name);
    return found;
}

static void adopt(struct facts *facts, const struct fact *fact)
{
    struct fact *own = add(facts, fact->kind, fact->subject);
    if (own) {
        own->value = fact->value;
        own->stamp = fact->stamp;
    }
}

void facts_merge(struct facts *facts, const struct facts *more)
{
    EACH (fact, &more->list)
        adopt(facts, fact);
    if (more->doubt)
        facts_doubt(facts, "%s", more->doubt);
}

static int by_directory(const void *a, const void *b)
{
    const struct fact *first = a, *second = b;
    size_t n = (size_t)(path_base(first->subject) - first->subject);
    size_t m = (size_t)(path_base(second->subject) - second->subject);
    int order = strncmp(first->subject, second->subject, n < m ? n : m);
    order = order ? order : (n > m) - (n < m);
    order = order ? order : strcmp(first->subject, second->subject);
    return order ? order : (int)first->kind - (int)second->kind;
}

/* Grouped by directory, which is written once, so that a check walks each long path once. */
void facts_encode(struct facts *facts, struct buf *out)
{
    struct span dir = { 0 };
    if (facts->list.n)
        qsort(facts->list.at, facts->list.n, sizeof *facts->list.at, by_directory);
    EACH (fact, &facts->list) {
        const char *name = path_base(fact->subject);
        struct span own = { fact->subject, (size_t)(name - fact->subject) };
        if (!span_equal(own, dir)) {
            put_number(out, FACT_KINDS);
            put_text(out, span_copy(facts->arena, dir = own).at);
        }
        put_number(out, fact->kind);
        put_text(out, name);
        if (has_value(fact->kind))
            put_digest(out, &fact->value);
        if (has_contents(fact->kind))
            put_number(out, fact->stamp);
        /* Uploads are cut into chunks at line ends. */
        put_number(out, '\n');
    }
}

struct cursor {
    const struct site *site;
    struct arena *arena;
    const char *dir; /* on this machine; empty or ending in '/' */
    int dir_fd;
    struct resolver resolver;
};

static const char *full_path(const struct cursor *cursor, const char *name)
{
    const char *path = arena_printf(cursor->arena, "%s%s", cursor->dir, name);
    return site_localise(cursor->site, cursor->arena, span_of(path)).at;
}

static bool holds(struct cursor *cursor, struct fact *fact)
{
    struct stat status;
    struct digest now;
    const char *name = fact->subject;
    if (has_value(fact->kind) && !has_contents(fact->kind)) {
        now = value_now(cursor->site, &cursor->resolver, fact->kind, full_path(cursor, name));
        return digest_equal(&now, &fact->value);
    }
    int failed = cursor->dir_fd >= 0 && *name ? fstatat(cursor->dir_fd, name, &status, 0)
                                              : stat(full_path(cursor, name), &status);
    if (fact->kind == FACT_ABSENT)
        return is_absent(failed);
    if (fact->kind == FACT_PRESENT)
        return failed ? !is_absent(failed) : !S_ISDIR(status.st_mode);
    if (failed)
        return false;
    uint64_t recorded = fact->stamp;
    fact->stamp = site_stamp(&status);
    return (recorded && recorded == fact->stamp) ||
           (site_digest(cursor->site, full_path(cursor, name), &status, &now) &&
            digest_equal(&now, &fact->value));
}

static const char *complaint(const struct cursor *cursor, const struct fact *fact)
{
    static const char *const sentences[FACT_KINDS][2] = {
        [FACT_ABSENT] = { "", " appeared" },
        [FACT_PRESENT] = { "", " is gone" },
        [FACT_FILE] = { "", " changed" },
        [FACT_CODE] = { "the tool ", " changed" },
        [FACT_DIR] = { "the folder ", " moved or is gone" },
        [FACT_LISTING] = { "the folder ", " has other entries" },
        [FACT_REAL_PATH] = { "", " leads to another file" },
        [FACT_MODIFIED] = { "", " has a new modification time, which line information records" },
        [FACT_SEARCH] = { "PATH finds another ", "" },
        [FACT_VARIABLE] = { "the variable ", " changed" },
        [FACT_ENVIRONMENT] = { "the environment changed, and a tool is a script", "" },
    };
    const char *path = full_path(cursor, fact->subject);
    bool gone = has_contents(fact->kind) && !file_is_regular(path);
    return arena_printf(cursor->arena, "%s%s%s", sentences[fact->kind][0], path,
                        sentences[gone ? FACT_PRESENT : fact->kind][1]);
}

const char *facts_check(struct span encoded, const struct site *site, struct arena *arena,
                        struct facts *into)
{
    struct wire in = { encoded, false };
    struct cursor cursor = { site, arena, "", -1, { arena } };
    const char *broken = NULL;
    while (in.rest.n && !broken) {
        struct fact fact = { .kind = get_below(&in, FACT_KINDS + 1) };
        fact.subject = get_text(&in);
        if (fact.kind == FACT_KINDS) {
            fd_close(&cursor.dir_fd);
            cursor.dir = site_localise(site, arena, span_of(fact.subject)).at;
            cursor.dir_fd = open(cursor.dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
            continue;
        }
        if (has_value(fact.kind))
            fact.value = get_digest(&in);
        if (has_contents(fact.kind))
            fact.stamp = get_number(&in);
        in.bad |= get_number(&in) != '\n';
        if (!holds(&cursor, &fact)) {
            broken = complaint(&cursor, &fact);
        } else if (into) {
            fact.subject = full_path(&cursor, fact.subject);
            adopt(into, &fact);
        }
    }
    fd_close(&cursor.dir_fd);
    return in.bad ? "the record is damaged" : broken;
}
