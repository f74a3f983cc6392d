#include "setup/download.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/machine.h"
#include "base/thread.h"
#include "setup/progress.h"
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { CONNECTIONS = 6, ATTEMPTS = 4, RETRY_MS = 500 };

struct piece {
    const struct listed_file *file;
    const char *path;
    size_t index, size;
};
struct pieces LIST_OF(struct piece);

struct transfer {
    const struct download *download;
    struct pieces missing;
    pthread_mutex_t lock; /* guards the rest */
    size_t taken;
    struct progress progress;
    struct err *err;
};

static void name_toolkit(const struct download *download, struct buf *request)
{
    put_text(request, download->name);
    put_text(request, machine_processor());
}

static bool ask(const struct download *download, const char *path, const struct buf *request,
                struct buf *reply, struct err *err)
{
    struct exchange exchange = { .path = path, .request = buf_span(request), .reply = reply };
    for (int attempt = 1; !farm_exchange(download->farm, &exchange, err); attempt++) {
        if (err->code != ERR_UNREACHABLE || attempt == ATTEMPTS)
            return false;
        clock_sleep_ms(RETRY_MS * attempt);
    }
    return true;
}

bool download_listing(struct download *download, struct arena *arena, const struct strs *libraries,
                      struct err *err)
{
    BUF(request);
    BUF(reply);
    name_toolkit(download, &request);
    put_texts(&request, libraries);
    if (!ask(download, TOOLKIT_LISTING_PATH, &request, &reply, err))
        return false;
    struct wire in = { span_copy(arena, buf_span(&reply)), false };
    get_err(&in, err);
    return !err->code && listing_decode(&in, arena, &download->listing, err);
}

const char *download_path(const struct download *download, struct arena *arena,
                          const struct listed_file *file)
{
    BUF(identity);
    put_text(&identity, file->path);
    put_number(&identity, file->kind);
    buf_add(&identity, file->pieces, listed_piece_count(file) * sizeof *file->pieces);
    struct digest name = digest_of(buf_span(&identity));
    return path_join(arena, download->dir, digest_hex(&name).text);
}

static bool is_right(const struct piece *piece, const char *bytes)
{
    struct digest found = digest_of((struct span){ bytes, piece->size });
    return digest_equal(&found, &piece->file->pieces[piece->index]);
}

/* `present` is what the file holds so far. */
static void list_missing(const struct listed_file *file, const char *path, struct span present,
                         struct arena *arena, struct pieces *missing)
{
    for (size_t i = 0; i < listed_piece_count(file); i++) {
        struct piece piece = { file, path, i, listed_piece_size(file, i) };
        if (present.n < i * PIECE_BYTES + piece.size ||
            !is_right(&piece, present.at + i * PIECE_BYTES))
            *LIST_ADD(arena, missing) = piece;
    }
}

/* Only a file that is right as a whole is shared, so the copy in use is never written. */
static bool share_earlier(const struct download *download, const struct listed_file *file,
                          const char *path)
{
    ARENA(arena);
    VIEW(view);
    struct pieces missing = { 0 };
    const char *earlier = path_join(&arena, download->earlier, file->path);
    FD(fd, open(earlier, O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
    if (!view_fd(&view, fd) || view.bytes.n != file->size ||
        path_is_program(earlier) != (file->kind == LISTED_PROGRAM))
        return false;
    list_missing(file, path, view.bytes, &arena, &missing);
    if (missing.n)
        return false;
    /* An interrupted pull may have left the same link, which must not be opened for writing. */
    unlink(path);
    return link(earlier, path) == 0;
}

static bool take_stock(struct transfer *transfer, struct arena *arena,
                       const struct listed_file *file)
{
    VIEW(view);
    const char *path = download_path(transfer->download, arena, file);
    if (share_earlier(transfer->download, file, path))
        return true;
    FD(fd, open(path, O_RDWR | O_CREAT | O_CLOEXEC, file->kind == LISTED_PROGRAM ? 0777 : 0666));
    if (!view_fd(&view, fd) || (view.bytes.n > file->size && ftruncate(fd, (off_t)file->size) < 0))
        return err_errno(transfer->err, "cannot write '%s'", path);
    list_missing(file, path, view.bytes, arena, &transfer->missing);
    return true;
}

static bool check_room(const char *dir, uint64_t bytes, struct err *err)
{
    struct statvfs disk;
    return statvfs(dir, &disk) < 0 || !disk.f_blocks || disk.f_bavail * disk.f_frsize >= bytes ||
           err_set(err, ERR_SYSTEM, "it needs %s in '%s', where %s is free", size_text(bytes).text,
                   dir, size_text(disk.f_bavail * disk.f_frsize).text);
}

static bool write_piece(const struct piece *piece, const char *bytes, struct err *err)
{
    if (!is_right(piece, bytes))
        return err_set(err, ERR_INVALID,
                       "'%.200s' does not match its digest; if the toolkit was changed on the "
                       "server, that needs a restart",
                       piece->file->path);
    FD(fd, open(piece->path, O_WRONLY | O_CLOEXEC));
    return (fd >= 0 && lseek(fd, (off_t)(piece->index * PIECE_BYTES), SEEK_SET) >= 0 &&
            fd_write(fd, (struct span){ bytes, piece->size })) ||
           err_errno(err, "cannot write '%s'", piece->path);
}

/* As many pieces as one request may ask for, so that thousands of headers take a few. */
struct batch {
    const struct piece *at;
    size_t n, bytes;
};

static bool fetch(const struct download *download, const struct batch *batch, struct buf *reply,
                  struct err *err)
{
    BUF(request);
    name_toolkit(download, &request);
    EACH (piece, batch) {
        put_text(&request, piece->file->path);
        put_number(&request, piece->index);
    }
    if (!ask(download, TOOLKIT_PIECES_PATH, &request, reply, err))
        return false;
    if (reply->n != batch->bytes)
        return err_set(err, ERR_INVALID, "the farm sent other pieces than were asked for");
    const char *bytes = reply->at;
    EACH (piece, batch) {
        if (!write_piece(piece, bytes, err))
            return false;
        bytes += piece->size;
    }
    return true;
}

/* Takes note of how the last batch ended, and puts the next in its place. */
static bool next_batch(struct transfer *transfer, struct batch *batch, const struct err *outcome)
{
    LOCKED(&transfer->lock);
    if (outcome->code && !transfer->err->code)
        *transfer->err = *outcome;
    if (transfer->err->code)
        return false;
    progress_add(&transfer->progress, batch->bytes);
    *batch = (struct batch){ transfer->missing.at + transfer->taken };
    for (; transfer->taken < transfer->missing.n &&
           batch->bytes + batch->at[batch->n].size <= PIECE_BYTES;
         transfer->taken++)
        batch->bytes += batch->at[batch->n++].size;
    return batch->n;
}

static void *fetch_batches(void *context)
{
    BUF(reply);
    struct transfer *transfer = context;
    struct batch batch = { 0 };
    struct err err = { 0 };
    while (next_batch(transfer, &batch, &err))
        if (fetch(transfer->download, &batch, &reply, &err))
            err.code = ERR_NONE;
    return NULL;
}

bool download_files(struct download *download, struct err *err)
{
    ARENA(arena);
    struct transfer transfer = { download, .lock = PTHREAD_MUTEX_INITIALIZER, .err = err };
    uint64_t total = 0;
    EACH (file, &download->listing.files) {
        total += file->size;
        if (file->kind != LISTED_LINK && !take_stock(&transfer, &arena, file))
            return false;
    }
    EACH (piece, &transfer.missing)
        download->fetched_bytes += piece->size;
    if (!transfer.missing.n)
        return true;
    if (!check_room(download->dir, download->fetched_bytes, err))
        return false;
    err->code = ERR_NONE;
    progress_begin(&transfer.progress, arena_printf(&arena, "CUDA %s", download->name), total,
                   total - download->fetched_bytes);
    thread_each(fetch_batches, &transfer, CONNECTIONS, 0);
    progress_end(&transfer.progress);
    return !err->code;
}
