#include "gpu/npy.h"
#include <stdlib.h>

#define MAGIC "\x93NUMPY"

/* What follows `'key':` in the header, which is a Python dictionary. "" if it has no such key. */
static const char *field(const char *header, const char *key)
{
    const char *found = strstr(header, key), *colon = found ? strchr(found, ':') : NULL;
    return colon ? colon + 1 + strspn(colon + 1, " ") : "";
}

static bool read_shape(const char *shape, size_t *count, size_t *long_axes)
{
    if (*shape++ != '(')
        return false;
    for (*count = 1; *(shape += strspn(shape, " ,L")) != ')';) {
        char *end;
        unsigned long long length = strtoull(shape, &end, 10);
        if (*shape < '0' || *shape > '9' || __builtin_mul_overflow(*count, length, count))
            return false;
        *long_axes += length > 1;
        shape = end;
    }
    return true;
}

static bool check_header(const char *header, const struct type *type, size_t count, struct err *err)
{
    const char *kind = field(header, "descr");
    size_t found = 0, long_axes = 0;
    if (!*kind || !strchr("'\"", *kind++) || !*kind ||
        !read_shape(field(header, "shape"), &found, &long_axes))
        return err_set(err, ERR_INVALID, "its header does not give a plain type and a shape");
    struct span name = { kind + 1, strcspn(kind + 1, "'\"") };
    /* NumPy has no bfloat16, and saves one as two raw bytes. */
    if (!span_equal(name, span_of(type->numpy ? type->numpy : "V2")))
        return err_set(err, ERR_INVALID,
                       "it holds the type '%.*s', but the buffer's is %s; convert it with astype",
                       name.n > 20 ? 20 : (int)name.n, name.at, type->name);
    if (*kind == '>' && type->size > 1)
        return err_set(err, ERR_INVALID, "it is big-endian; convert it with astype('<%.2s')",
                       name.at);
    if (long_axes > 1 && text_starts(field(header, "fortran_order"), "True"))
        return err_set(err, ERR_INVALID,
                       "it is in Fortran order; save numpy.ascontiguousarray of it");
    return found == count ||
           err_set(err, ERR_INVALID, "it holds %zu elements, but the buffer has %zu", found, count);
}

bool npy_read(struct span file, const struct type *type, size_t count, struct span *elements,
              struct err *err)
{
    ARENA(arena);
    const size_t version_at = strlen(MAGIC), length_at = version_at + 2;
    uint32_t length = 0;
    if (!span_starts(file, MAGIC) || file.n < length_at + sizeof length)
        return err_set(err, ERR_INVALID, "it is no .npy file%s",
                       span_starts(file, "PK") ? ", but an .npz archive" : "");
    if (file.at[version_at] < 1 || file.at[version_at] > 3)
        return err_set(err, ERR_INVALID, "its format version %d is unknown", file.at[version_at]);
    size_t header_at = length_at + (file.at[version_at] == 1 ? 2 : 4);
    memcpy(&length, file.at + length_at, header_at - length_at);
    if (length > file.n - header_at)
        return err_set(err, ERR_INVALID, "it ends inside its header");
    if (!check_header(arena_copy(&arena, file.at + header_at, length), type, count, err))
        return false;
    *elements = (struct span){ file.at + header_at + length, file.n - header_at - length };
    return elements->n == count * type->size ||
           err_set(err, ERR_INVALID, "it has %zu bytes of data, but its header promises %zu",
                   elements->n, count * type->size);
}
