#include "observe/site.h"
#include "base/clock.h"
#include "base/file.h"
#include "observe/sighting.h"
#include <ctype.h>
#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

enum { MEMO_CELLS = 1 << 16, SETTLE_NS = 20000000 };

struct memo_cell {
    struct digest digest;
    uint64_t check; /* ties the digest to a stamp, and shows a torn write */
};

bool site_init(struct site *site, struct arena *arena, const char *cache_dir, const char *base_dir)
{
    *site = (struct site){ .dir = path_real(arena, ".") };
    site->memo =
        open(path_join(arena, cache_dir, "v1.digests"), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    const char *real = base_dir ? path_real(arena, base_dir) : NULL;
    if (real) {
        size_t n = strlen(base_dir);
        while (n > 1 && base_dir[n - 1] == '/')
            n--;
        base_dir = arena_copy(arena, base_dir, n);
        strs_add(arena, &site->bases, real);
        if (!text_is(real, base_dir))
            strs_add(arena, &site->bases, base_dir);
    }
    return site->dir;
}

static bool continues_name(char c)
{
    return isalnum((unsigned char)c) || (c && strchr("._-+@~", c)) || (unsigned char)c >= 0x80;
}

/* A path starts a text, or follows a separator or a one-letter option such as -I. */
static bool starts_path(struct span text, const char *at)
{
    size_t before = (size_t)(at - text.at);
    return !before || (!continues_name(at[-1]) && at[-1] != '/') ||
           (text.at[0] == '-' && !memchr(text.at, '/', before)) ||
           (at[-1] == 'm' && memchr(text.at, '\033', before));
}

static struct span replace_dir(struct arena *arena, struct span text, const char *from,
                               const char *to)
{
    BUF(out);
    size_t n = strlen(from);
    const char *end = text.at + text.n, *copied = text.at;
    for (const char *at = text.at; text.n && (at = memmem(at, (size_t)(end - at), from, n));
         at += n)
        if (starts_path(text, at) && (at + n == end || !continues_name(at[n]))) {
            buf_add(&out, copied, (size_t)(at - copied));
            buf_add_text(&out, to);
            copied = at + n;
        }
    if (!out.at)
        return text;
    buf_add(&out, copied, (size_t)(end - copied));
    return span_copy(arena, buf_span(&out));
}

const char *site_share(const struct site *site, struct arena *arena, const char *text)
{
    EACH (base, &site->bases)
        text = replace_dir(arena, span_of(text), *base, SITE_SHARED_BASE).at;
    return text;
}

struct span site_localise(const struct site *site, struct arena *arena, struct span text)
{
    if (!site->bases.n)
        return text;
    return replace_dir(arena, text, SITE_SHARED_BASE, site->bases.at[site->bases.n - 1]);
}

bool site_changed_before(const struct stat *status, int64_t time_ns)
{
    /* Some file systems keep whole seconds, or pairs of them. */
    return clock_ns_of(status->st_ctim) + (status->st_ctim.tv_nsec ? 0 : 2000000000) < time_ns;
}

uint64_t site_stamp(const struct stat *status)
{
    uint64_t facts[] = { status->st_dev, status->st_ino, (uint64_t)status->st_size,
                         (uint64_t)clock_ns_of(status->st_mtim),
                         (uint64_t)clock_ns_of(status->st_ctim) };
    if (!site_changed_before(status, clock_file_ns() - SETTLE_NS))
        return 0;
    return XXH3_64bits(facts, sizeof facts) | 1;
}

static uint64_t check_of(const struct digest *digest, uint64_t stamp)
{
    return XXH3_64bits_withSeed(digest, sizeof *digest, stamp);
}

static off_t memo_place(uint64_t stamp)
{
    return (off_t)((stamp >> 1) % MEMO_CELLS * sizeof(struct memo_cell));
}

static bool recall(const struct site *site, uint64_t stamp, struct digest *digest)
{
    struct memo_cell cell;
    if (!stamp || pread(site->memo, &cell, sizeof cell, memo_place(stamp)) != sizeof cell ||
        cell.check != check_of(&cell.digest, stamp))
        return false;
    *digest = cell.digest;
    return true;
}

static bool hash(const struct site *site, const char *path, const struct stat *status,
                 uint64_t stamp, struct digest *digest)
{
    struct stat after;
    FD(fd, S_ISREG(status->st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1);
    if (fd < 0 || !digest_of_fd(fd, digest) || fstat(fd, &after) < 0 ||
        sighting_version(&after) != sighting_version(status))
        return false;
    struct memo_cell cell = { *digest, check_of(digest, stamp) };
    /* A memo that cannot be written only costs the next call some hashing. */
    return !stamp || pwrite(site->memo, &cell, sizeof cell, memo_place(stamp)) != 0;
}

bool site_digest(const struct site *site, const char *path, const struct stat *status,
                 struct digest *digest)
{
    uint64_t stamp = site_stamp(status);
    if (recall(site, stamp, digest))
        return true;
    /* Or else every call of a first parallel build would hash all of the compilers. */
    if (stamp)
        fd_lock_byte(site->memo, memo_place(stamp), true);
    bool ok = recall(site, stamp, digest) || hash(site, path, status, stamp, digest);
    fd_unlock_byte(site->memo, memo_place(stamp));
    return ok;
}
