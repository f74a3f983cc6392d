/* A JSON body, as the fields that a form would have. */
#include "compile/posting.h"
#include <openssl/evp.h>

enum { DEEPEST = 3, MOST_VALUES = 32 << 10 };

static struct span text_of(const json_t *string)
{
    return (struct span){ json_string_value(string), json_string_length(string) };
}

static bool decode_base64(struct span text, struct buf *out)
{
    EVP_ENCODE_CTX *context = must_have(EVP_ENCODE_CTX_new());
    unsigned char *bytes = (unsigned char *)buf_reserve(out, text.n + 1);
    int size = 0, last = 0;
    EVP_DecodeInit(context);
    /* OpenSSL takes a '-', which URL-safe base64 has, for the end of the text. */
    bool ok =
        !span_contains(text, "-") &&
        EVP_DecodeUpdate(context, bytes, &size, (const unsigned char *)text.at, (int)text.n) >= 0 &&
        EVP_DecodeFinal(context, bytes + size, &last) == 1;
    EVP_ENCODE_CTX_free(context);
    buf_commit(out, ok ? (size_t)size + (size_t)last : 0);
    return ok;
}

static bool add_file(struct posting *posting, const char *field, const char *name,
                     const json_t *value, struct err *err)
{
    BUF(bytes);
    const json_t *encoded = json_object_get(value, "base64");
    if (json_is_string(value))
        return posting_add(posting, field, name, text_of(value), err);
    if (!json_is_string(encoded) || json_object_size(value) != 1 ||
        !decode_base64(text_of(encoded), &bytes))
        return err_set(err, ERR_INVALID,
                       "'%.200s' must be a string, or {\"base64\": ...} with padding",
                       name ?: field);
    return posting_add(posting, field, name, buf_span(&bytes), err);
}

static bool add_files(struct posting *posting, json_t *files, struct err *err)
{
    const char *name;
    const json_t *value;
    json_object_foreach (files, name, value)
        if (!add_file(posting, "file", name, value, err))
            return false;
    return json_is_object(files) ||
           err_set(err, ERR_INVALID, "'files' must be an object from names to contents");
}

static bool add_list(struct posting *posting, const char *field, const json_t *list,
                     struct err *err)
{
    size_t i;
    const json_t *item;
    json_array_foreach (list, i, item) {
        if (!json_is_string(item))
            return err_set(err, ERR_INVALID, "'%s' must hold only strings", field);
        if (!posting_add(posting, text_is(field, "flags") ? "flag" : field, NULL, text_of(item),
                         err))
            return false;
    }
    return true;
}

static bool add_member(struct posting *posting, json_t *body, const char *field, struct err *err)
{
    char scalar[32];
    json_t *value = json_object_get(body, field);
    if (json_is_null(value))
        return true;
    if (text_is(field, "source"))
        return add_file(posting, field, json_string_value(json_object_get(body, "name")), value,
                        err);
    if (text_is(field, "files"))
        return add_files(posting, value, err);
    if (json_is_string(value))
        return text_is(field, "name") || posting_add(posting, field, NULL, text_of(value), err);
    if (json_is_array(value) && text_matches(field, STRS("flags", "output")))
        return add_list(posting, field, value, err);
    if (json_is_array(value) || json_is_object(value) ||
        text_matches(field, STRS("name", "flag*", "output", "gpu", "sanitize", "toolkit")))
        return err_set(err, ERR_INVALID, "'%.40s' has the wrong type; see /v1/openapi.json", field);
    size_t n = json_dumpb(value, scalar, sizeof scalar, JSON_ENCODE_ANY);
    return posting_add(posting, field, NULL, (struct span){ scalar, n > sizeof scalar ? 0 : n },
                       err);
}

bool posting_read_json(struct posting *posting, struct span body, struct err *err)
{
    JSON(members, json_read(body, DEEPEST, MOST_VALUES, err));
    const char *field;
    const json_t *value;
    json_object_foreach (members, field, value)
        if (!add_member(posting, members, field, err))
            return false;
    return members &&
           (json_is_object(members) || err_set(err, ERR_INVALID, "the body must be a JSON object"));
}
