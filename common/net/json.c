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

void json_print(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    putchar('\n');
}
