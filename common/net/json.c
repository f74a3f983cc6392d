#include "net/json.h"

json_t *json_span(struct span text)
{
    ARENA(arena);
    json_t *string = json_stringn(text.at ? text.at : "", text.n);
    if (string)
        return string;
    char *ascii = arena_copy(&arena, text.at, text.n);
    for (size_t i = 0; i < text.n; i++)
        if ((unsigned char)ascii[i] >= 0x80)
            ascii[i] = '?';
    return json_stringn(ascii, text.n);
}

json_t *json_text(const char *text)
{
    return text ? json_span(span_of(text)) : json_null();
}

json_t *json_texts(const struct strs *texts)
{
    json_t *array = json_array();
    EACH (text, texts)
        json_array_append_new(array, json_text(*text));
    return array;
}

const char *json_member_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

long long json_member_number(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static bool check_shape(struct span text, size_t deepest, size_t most_values, struct err *err)
{
    size_t depth = 0, values = 0;
    bool in_string = false;
    for (size_t i = 0; i < text.n; i++) {
        char c = text.at[i];
        if (c == '"' || in_string) {
            in_string ^= c == '"';
            i += c == '\\';
            continue;
        }
        depth += c == '[' || c == '{';
        depth -= depth && (c == ']' || c == '}');
        values += c == '[' || c == '{' || c == ',';
        if (depth > deepest)
            return err_set(err, ERR_LIMIT, "the JSON is nested past the limit of %zu levels",
                           deepest);
        if (values > most_values)
            return err_set(err, ERR_LIMIT, "the JSON is past the limit of %zu values", most_values);
    }
    return true;
}

json_t *json_read(struct span text, size_t deepest, size_t most_values, struct err *err)
{
    json_error_t error;
    text = span_without_bom(text);
    if (!check_shape(text, deepest, most_values, err))
        return NULL;
    json_t *value = json_loadb(text.at ?: "", text.n, JSON_REJECT_DUPLICATES, &error);
    if (!value)
        err_set(err, ERR_INVALID, "the JSON is malformed in line %d: %s", error.line, error.text);
    return value;
}

void json_print(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    putchar('\n');
}
