/* A form's body, which libmicrohttpd takes apart. */
#include "compile/posting.h"
#include <microhttpd.h>

enum { PIECE_BYTES = 16 << 10, MOST_FIELDS = 32 << 10 };

/* The field whose pieces are coming in. */
struct reader {
    struct posting *posting;
    struct err *err;
    struct arena names;
    const char *field, *file_name;
    struct buf value;
    size_t fields;
};

static void reader_release(struct reader *reader)
{
    arena_release(&reader->names);
    buf_release(&reader->value);
}

static bool end_field(struct reader *reader)
{
    if (++reader->fields > MOST_FIELDS)
        return err_set(reader->err, ERR_LIMIT, "the form is past the limit of %d fields",
                       MOST_FIELDS);
    return !reader->field || posting_add(reader->posting, reader->field, reader->file_name,
                                         buf_span(&reader->value), reader->err);
}

static enum MHD_Result take_piece(void *context, enum MHD_ValueKind kind, const char *field,
                                  const char *file_name, const char *type, const char *encoding,
                                  const char *bytes, uint64_t offset, size_t size)
{
    struct reader *reader = context;
    (void)kind, (void)type, (void)encoding;
    field = field ?: "";
    /* A field may begin with an empty piece, and then has two at offset 0. */
    bool goes_on = offset || (reader->field && !reader->value.n && text_is(field, reader->field) &&
                              text_is(file_name ?: "", reader->file_name ?: ""));
    if (reader->err->code || (!goes_on && !end_field(reader)))
        return MHD_NO;
    if (!goes_on) {
        arena_release(&reader->names);
        reader->field = arena_strdup(&reader->names, field);
        reader->file_name = file_name ? arena_strdup(&reader->names, file_name) : NULL;
        reader->value.n = 0;
    }
    buf_add(&reader->value, bytes, size);
    return MHD_YES;
}

bool posting_read_form(struct posting *posting, const struct request *request, struct err *err)
{
    SCOPED(reader_release) struct reader reader = { posting, .err = err };
    struct span body = request->in.rest;
    struct MHD_PostProcessor *processor =
        MHD_create_post_processor(request->connection, PIECE_BYTES, take_piece, &reader);
    if (!processor)
        return err_set(err, ERR_INVALID, "send multipart/form-data (curl -F) or application/json");
    err->code = ERR_NONE;
    bool is_whole = MHD_post_process(processor, body.at, body.n) == MHD_YES;
    is_whole &= MHD_destroy_post_processor(processor) == MHD_YES;
    return !err->code &&
           (is_whole || err_set(err, ERR_INVALID, "the form is malformed or cut off")) &&
           end_field(&reader);
}
