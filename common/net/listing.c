#include "net/listing.h"
#include "base/map.h"

enum { LONGEST_PATH = 1024 };

size_t listed_piece_count(const struct listed_file *file)
{
    return (file->size + PIECE_BYTES - 1) / PIECE_BYTES;
}

size_t listed_piece_size(const struct listed_file *file, size_t piece)
{
    uint64_t left = file->size - piece * PIECE_BYTES;
    return left < PIECE_BYTES ? left : PIECE_BYTES;
}

void listing_encode(const struct listing *listing, struct buf *out)
{
    put_texts(out, &listing->libraries);
    put_number(out, listing->files.n);
    EACH (file, &listing->files) {
        put_text(out, file->path);
        put_number(out, file->kind);
        if (file->kind == LISTED_LINK) {
            put_text(out, file->target);
            continue;
        }
        put_number(out, file->size);
        for (size_t i = 0; i < listed_piece_count(file); i++)
            put_digest(out, &file->pieces[i]);
    }
}

static void decode_file(struct wire *in, struct arena *arena, struct listed_file *file)
{
    file->path = get_text(in);
    file->kind = get_below(in, LISTED_KINDS);
    if (file->kind == LISTED_LINK) {
        file->target = get_text(in);
        return;
    }
    file->size = get_below(in, MOST_LISTED_BYTES);
    file->pieces = NEW(arena, struct digest, listed_piece_count(file));
    get_raw(in, file->pieces, listed_piece_count(file) * sizeof *file->pieces);
}

static bool leads_only_down(const char *path)
{
    for (;; path += strcspn(path, "/") + 1) {
        size_t length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") == length)
            return false;
        if (!path[length])
            return true;
    }
}

static bool check_path(const char *path, struct err *err)
{
    return (strlen(path) <= LONGEST_PATH && leads_only_down(path)) ||
           err_set(err, ERR_INVALID, "'%.100s' is no path inside a toolkit", path);
}

/* With no file below a link, each link is made at the depth that its own path shows. */
static bool check_files(const struct listing *listing, struct err *err)
{
    ARENA(arena);
    struct map paths = { 0 };
    uint64_t total = 0;
    EACH (file, &listing->files) {
        if (!check_path(file->path, err) || (file->target && !check_path(file->target, err)))
            return false;
        if (!map_mark(&arena, &paths, span_of(file->path)))
            return err_set(err, ERR_INVALID, "'%.100s' comes twice", file->path);
        total += file->size;
    }
    EACH (file, &listing->files)
        for (const char *slash = file->path; (slash = strchr(slash + 1, '/'));)
            if (map_get(&paths, (struct span){ file->path, (size_t)(slash - file->path) }))
                return err_set(err, ERR_INVALID, "'%.100s' lies below a file or a link",
                               file->path);
    return total <= MOST_LISTED_BYTES ||
           err_set(err, ERR_LIMIT, "it is past the limit of %llu GiB", MOST_LISTED_BYTES >> 30);
}

bool listing_decode(struct wire *in, struct arena *arena, struct listing *listing, struct err *err)
{
    *listing = (struct listing){ get_texts(in, arena) };
    for (size_t n = get_count(in, MOST_LISTED_FILES); n && !in->bad; n--)
        decode_file(in, arena, LIST_ADD(arena, &listing->files));
    return wire_end(in, "the toolkit's listing", err) &&
           (check_files(listing, err) || err_wrap(err, "the toolkit's listing is refused"));
}
