/* json.h: the few things that jansson leaves to its users. */
#pragma once
#include "base/err.h"
#include "base/text.h"
#include <jansson.h>

#define JSON(name, value) json_auto_t *name = (value)
/* Bytes that are not UTF-8 become '?'. NULL gives null. */
json_t *json_text(const char *text);
json_t *json_span(struct span text);
json_t *json_texts(const struct strs *texts);
/* "" unless the member is a string. */
const char *json_member_text(const json_t *object, const char *name);
long long json_member_number(const json_t *object, const char *name);
/* Reads a stranger's JSON, with or without a byte-order mark. Nesting and the number of values are
 * checked first, since each value takes far more memory than text. NULL on failure. */
json_t *json_read(struct span text, size_t deepest, size_t most_values, struct err *err);
void json_print(const json_t *value);
