/* values.h: the element types of a smoke test's buffers, and the ways to fill them. */
#pragma once
#include "base/text.h"

struct type {
    const char *name;
    const char *numpy; /* its kind and size in a .npy header; NULL if it has none */
    size_t size;
    enum { TYPE_SIGNED, TYPE_UNSIGNED, TYPE_FLOAT } kind;
    int exponent_bits; /* of a float of two bytes */
};
/* Ends with a zeroed one. */
extern const struct type types[];

/* Wide enough for every value of every type. */
typedef long double number;

number type_load(const struct type *type, const void *element);
/* Rounds to the nearest float; an integer is cut off and wraps around. */
void type_store(const struct type *type, void *element, number value);
bool type_can_hold(const struct type *type, number value);

struct series {
    enum { SERIES_LIST, SERIES_SEQUENCE, SERIES_RANDOM, SERIES_BYTES } kind;
    struct LIST_OF(number) numbers; /* repeated; or start and step; or seed, low and high */
    struct span bytes;
};
void series_fill(const struct series *series, const struct type *type, size_t count, void *out);
