#include "base/store.h"
#include "base/clock.h"
#include "base/wire.h"
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>
#include <xxhash.h>

/* A new layout gets a new folder, so that releases can share a store. */
#define LAYOUT "v1"
enum { VERIFIED_CELLS = 1 << 16, KEEP_PERCENT = 85, LIST_LENGTH = 16 };

struct store_root {
    const char *dir, *size_path;
    uint64_t max_bytes;
    /* Shared through a file. Only an estimate: each trim counts again. */
    _Atomic uint64_t *size;
    /* Marks of the blob files that this process has hashed, so that it hashes each once. */
    _Atomic uint64_t *verified;
    _Atomic bool disk_is_full;
    struct entry_keeper entries;
    struct blob_keeper blobs;
    struct entry_censor censor;
};

struct store_root *store_root_open(struct arena *arena, const char *dir, uint64_t max_bytes,
                                   struct err *err)
{
    struct store_root *root = NEW(arena, struct store_root, 1);
    root->dir = path_join(arena, dir, LAYOUT);
    root->size_path = path_join(arena, dir, LAYOUT ".size");
    root->max_bytes = max_bytes;
    root->verified = NEW(arena, _Atomic uint64_t, VERIFIED_CELLS);
    if (!dir_make(root->dir, 0700, err))
        return NULL;
    if (!(root->size = file_map_counters(root->size_path, 1))) {
        err_errno(err, "cannot open '%s'", root->size_path);
        return NULL;
    }
    return root;
}

void store_root_configure(struct store_root *root, struct entry_keeper entries,
                          struct blob_keeper blobs, struct entry_censor censor)
{
    root->entries = entries;
    root->blobs = blobs;
    root->censor = censor;
}

uint64_t store_root_size(const struct store_root *root)
{
    return *root->size;
}

static uint64_t disk_size(uint64_t size)
{
    return (size + 4095) / 4096 * 4096;
}

struct stored_file {
    const char *path;
    uint64_t size;
    int64_t used_ns;
};

struct census {
    struct arena arena;
    struct LIST_OF(struct stored_file) files;
    uint64_t size;
};

static void count_file(void *context, const char *path, const struct stat *status)
{
    struct census *census = context;
    struct stored_file file = { arena_strdup(&census->arena, path),
                                disk_size((uint64_t)status->st_size),
                                clock_ns_of(status->st_atim) };
    *LIST_ADD(&census->arena, &census->files) = file;
    census->size += file.size;
}

static int by_last_use(const void *a, const void *b)
{
    const struct stored_file *first = a, *second = b;
    return (first->used_ns > second->used_ns) - (first->used_ns < second->used_ns);
}

static void trim(struct store_root *root, bool disk_is_full)
{
    uint64_t estimate = *root->size;
    if (estimate <= root->max_bytes && !disk_is_full)
        return;
    FD(lock, open(root->size_path, O_RDONLY | O_CLOEXEC));
    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0)
        return;
    estimate = *root->size;
    struct census census = { 0 };
    dir_walk(root->dir, count_file, &census);
    if (census.files.n)
        qsort(census.files.at, census.files.n, sizeof *census.files.at, by_last_use);
    uint64_t room = disk_is_full && census.size < root->max_bytes ? census.size : root->max_bytes;
    EACH (file, &census.files)
        if (census.size > room / 100 * KEEP_PERCENT && unlink(file->path) == 0)
            census.size -= file->size;
    *root->size += census.size - estimate;
    arena_release(&census.arena);
}

void store_root_trim(struct store_root *root)
{
    trim(root, false);
}

void store_root_make_room(struct store_root *root)
{
    trim(root, atomic_exchange(&root->disk_is_full, false));
}

static char *entry_path(struct arena *arena, const struct store *store, const char *kind,
                        const struct digest *key)
{
    struct digest_hex hex = digest_hex(key);
    return arena_printf(arena, "%s/%s/%s/%.2s/%s", store->root->dir, store->owner, kind, hex.text,
                        hex.text);
}

char *store_path(struct arena *arena, const struct store *store, const struct digest *id)
{
    return entry_path(arena, store, "blobs", id);
}

/* The access time orders eviction. It is set here because mount options may not. */
static void note_use(const char *path)
{
    utimensat(AT_FDCWD, path, (struct timespec[]){ { 0, UTIME_NOW }, { 0, UTIME_OMIT } }, 0);
}

static bool write_file(const struct store *store, const char *path, struct span bytes, mode_t mode,
                       struct err *err)
{
    ARENA(arena);
    if (!dir_make(path_dir(&arena, path), 0700, err) || !file_replace(path, bytes, mode, err)) {
        if (strstr(err->text, strerror(ENOSPC)))
            store->root->disk_is_full = true;
        return false;
    }
    *store->root->size += disk_size(bytes.n);
    return true;
}

/* Leaves out the change time, which moves with each use and each hard link. */
static uint64_t mark_of(const struct digest *id, const struct stat *status)
{
    uint64_t facts[] = { status->st_ino, (uint64_t)status->st_size,
                         (uint64_t)clock_ns_of(status->st_mtim) };
    return XXH3_64bits_withSeed(facts, sizeof facts, digest_number(id));
}

static _Atomic uint64_t *verified_cell(const struct store *store, const struct digest *id)
{
    return &store->root->verified[digest_number(id) % VERIFIED_CELLS];
}

/* With no `view`, the file is opened only if it has to be hashed. */
static bool find_blob(const struct store *store, const struct digest *id, struct view *view)
{
    ARENA(arena);
    VIEW(own);
    const char *path = store_path(&arena, store, id);
    struct stat status;
    struct err ignored;
    if (stat(path, &status) < 0)
        return false;
    bool verified = *verified_cell(store, id) == mark_of(id, &status);
    if ((view || !verified) && !view_open(&own, path, &ignored))
        return false;
    if (!verified) {
        struct digest actual = digest_of(own.bytes);
        if (!digest_equal(&actual, id)) {
            unlink(path);
            return false;
        }
        *verified_cell(store, id) = mark_of(id, &status);
    }
    note_use(path);
    if (view) {
        *view = own;
        own = (struct view){ 0 };
    }
    return true;
}

static bool write_to_disk(const struct store *store, const struct digest *id, struct span bytes,
                          struct err *err)
{
    ARENA(arena);
    const char *path = store_path(&arena, store, id);
    struct stat status;
    if (find_blob(store, id, NULL))
        return true;
    if (!write_file(store, path, bytes, 0500, err))
        return false;
    if (stat(path, &status) == 0)
        *verified_cell(store, id) = mark_of(id, &status);
    return true;
}

static bool write_blob(const struct store *store, const struct digest *id, struct span bytes,
                       struct err *err)
{
    const struct blob_keeper *keeper = &store->root->blobs;
    if (!keeper->context)
        return write_to_disk(store, id, bytes, err);
    write_to_disk(store, id, bytes, err);
    return keeper->state(keeper->context, store, id) == BLOB_KEPT ||
           keeper->put(keeper->context, store, id, bytes, err);
}

bool store_put(const struct store *store, struct span bytes, struct digest *id, struct err *err)
{
    *id = digest_of(bytes);
    return write_blob(store, id, bytes, err);
}

bool store_put_as(const struct store *store, const struct digest *id, struct span bytes,
                  struct err *err)
{
    struct digest actual = digest_of(bytes);
    if (!digest_equal(&actual, id))
        return err_set(err, ERR_MISSING, "the bytes given for blob %.12s do not match its name",
                       digest_hex(id).text);
    return write_blob(store, id, bytes, err);
}

bool store_has(const struct store *store, const struct digest *id)
{
    VIEW(view);
    const struct blob_keeper *keeper = &store->root->blobs;
    struct err ignored;
    if (!keeper->context)
        return find_blob(store, id, NULL);
    enum blob_state state = keeper->state(keeper->context, store, id);
    return state == BLOB_KEPT || ((state == BLOB_AGEING ? store_view(store, id, &view, &ignored)
                                                        : find_blob(store, id, &view)) &&
                                  keeper->put(keeper->context, store, id, view.bytes, &ignored));
}

static bool fetch_blob(const struct store *store, const struct digest *id, struct view *view,
                       struct err *err)
{
    BUF(bytes);
    const struct blob_keeper *keeper = &store->root->blobs;
    if (!keeper->get(keeper->context, store, id, &bytes, err))
        return false;
    if (write_to_disk(store, id, buf_span(&bytes), err) && find_blob(store, id, view))
        return true;
    FD(memory, file_in_memory("rnvcc-blob", buf_span(&bytes)));
    return view_fd(view, memory) || err_errno(err, "cannot hold a blob in memory");
}

bool store_view(const struct store *store, const struct digest *id, struct view *view,
                struct err *err)
{
    if (find_blob(store, id, view))
        return true;
    return store->root->blobs.context
               ? fetch_blob(store, id, view, err)
               : err_set(err, ERR_MISSING, "blob %.12s is not in the store", digest_hex(id).text);
}

bool store_read(const struct store *store, const struct digest *id, struct buf *out,
                struct err *err)
{
    VIEW(view);
    if (!store_view(store, id, &view, err))
        return false;
    buf_add_span(out, view.bytes);
    return true;
}

/* Seeded by the key, so that an entry under another entry's name is damage too. */
static uint64_t checksum_of(const struct digest *key, struct span value)
{
    return XXH3_64bits_withSeed(value.at, value.n, digest_number(key));
}

bool store_set(const struct store *store, const char *kind, const struct digest *key,
               struct span value)
{
    ARENA(arena);
    BUF(entry);
    const struct entry_keeper *keeper = &store->root->entries;
    struct err ignored;
    uint64_t checksum = checksum_of(key, value);
    buf_add_span(&entry, value);
    buf_add(&entry, &checksum, sizeof checksum);
    if (keeper->context)
        return keeper->set(keeper->context, &(struct entry_name){ store->owner, kind, key },
                           buf_span(&entry));
    return write_file(store, entry_path(&arena, store, kind, key), buf_span(&entry), 0600,
                      &ignored);
}

static bool read_entry(const struct store *store, const char *kind, const struct digest *key,
                       struct buf *entry)
{
    ARENA(arena);
    const struct entry_keeper *keeper = &store->root->entries;
    struct err ignored;
    if (keeper->context)
        return keeper->get(keeper->context, &(struct entry_name){ store->owner, kind, key }, entry);
    const char *path = entry_path(&arena, store, kind, key);
    if (!file_read(path, entry, &ignored))
        return false;
    note_use(path);
    return true;
}

bool store_get(const struct store *store, const char *kind, const struct digest *key,
               struct arena *arena, struct span *value)
{
    BUF(entry);
    const struct entry_censor *censor = &store->root->censor;
    uint64_t checksum;
    if (!read_entry(store, kind, key, &entry) || entry.n < sizeof checksum)
        return false;
    entry.n -= sizeof checksum;
    memcpy(&checksum, entry.at + entry.n, sizeof checksum);
    if (checksum != checksum_of(key, buf_span(&entry)) ||
        (censor->context && !censor->allows(censor->context, kind, buf_span(&entry))))
        return false;
    *value = span_copy(arena, buf_span(&entry));
    return true;
}

struct digests store_get_list(const struct store *store, const char *kind, const struct digest *key,
                              struct arena *arena)
{
    struct wire in = { 0 };
    store_get(store, kind, key, arena, &in.rest);
    return get_digests(&in, arena);
}

void store_push_list(const struct store *store, const char *kind, const struct digest *key,
                     const struct digest *id)
{
    ARENA(arena);
    BUF(bytes);
    struct digests old = store_get_list(store, kind, key, &arena), list = { 0 };
    *LIST_ADD(&arena, &list) = *id;
    EACH (other, &old)
        if (list.n < LIST_LENGTH && !digest_equal(other, id))
            *LIST_ADD(&arena, &list) = *other;
    put_digests(&bytes, &list);
    store_set(store, kind, key, buf_span(&bytes));
}

int store_claim(const struct store *store, const struct digest *key)
{
    ARENA(arena);
    int fd = open(arena_printf(&arena, "%s.claims", store->root->dir), O_RDWR | O_CREAT | O_CLOEXEC,
                  0600);
    fd_lock_byte(fd, (off_t)(digest_number(key) % INT32_MAX), true);
    return fd;
}
