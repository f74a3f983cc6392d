#include "gpu/values.h"
#include <math.h>
#include <xxhash.h>

const struct type types[] = {
    { "i8", "i1", 1, TYPE_SIGNED, 0 },
    { "u8", "u1", 1, TYPE_UNSIGNED, 0 },
    { "i16", "i2", 2, TYPE_SIGNED, 0 },
    { "u16", "u2", 2, TYPE_UNSIGNED, 0 },
    { "i32", "i4", 4, TYPE_SIGNED, 0 },
    { "u32", "u4", 4, TYPE_UNSIGNED, 0 },
    { "i64", "i8", 8, TYPE_SIGNED, 0 },
    { "u64", "u8", 8, TYPE_UNSIGNED, 0 },
    { "f16", "f2", 2, TYPE_FLOAT, 5 },
    { "bf16", NULL, 2, TYPE_FLOAT, 8 },
    { "f32", "f4", 4, TYPE_FLOAT, 0 },
    { "f64", "f8", 8, TYPE_FLOAT, 0 },
    { 0 },
};

union element {
    uint64_t bits; /* GPUs and their hosts put the low byte first */
    float single;
    double wide;
};

static double widen_half(unsigned bits, int exponent_bits)
{
    int fraction_bits = 15 - exponent_bits, top = (1 << exponent_bits) - 1;
    int exponent = (int)(bits >> fraction_bits) & top,
        fraction = (int)bits & ((1 << fraction_bits) - 1);
    double size = exponent
                      ? ldexp(fraction + (1 << fraction_bits), exponent - top / 2 - fraction_bits)
                      : ldexp(fraction, 1 - top / 2 - fraction_bits);
    if (exponent == top)
        size = fraction ? NAN : INFINITY;
    return bits & 0x8000 ? -size : size;
}

static unsigned narrow_half(double value, int exponent_bits)
{
    int fraction_bits = 15 - exponent_bits, top = (1 << exponent_bits) - 1, lowest = 1 - top / 2;
    unsigned sign = signbit(value) ? 0x8000 : 0, infinity = (unsigned)top << fraction_bits;
    if (!isfinite(value))
        return isnan(value) ? 0x7fff : sign | infinity;
    int exponent = value == 0 || ilogb(value) < lowest ? lowest : ilogb(value);
    /* The leading 1, and a carry from rounding, add themselves to the exponent's field. */
    unsigned bits = ((unsigned)(exponent - lowest) << fraction_bits) +
                    (unsigned)nearbyint(ldexp(fabs(value), fraction_bits - exponent));
    return sign | (bits < infinity ? bits : infinity);
}

number type_load(const struct type *type, const void *element)
{
    union element value = { 0 };
    unsigned unused_bits = (unsigned)(8 - type->size) * 8 % 64;
    memcpy(&value, element, type->size);
    if (type->kind == TYPE_SIGNED)
        return (number)((int64_t)(value.bits << unused_bits) >> unused_bits);
    if (type->kind == TYPE_UNSIGNED)
        return (number)value.bits;
    if (type->exponent_bits)
        return widen_half((unsigned)value.bits, type->exponent_bits);
    return type->size == sizeof(float) ? value.single : value.wide;
}

void type_store(const struct type *type, void *element, number value)
{
    union element stored = { 0 };
    if (type->kind != TYPE_FLOAT) {
        number size = fabsl(value) < 0x1p64L ? fabsl(value) : 0;
        stored.bits = value < 0 ? -(uint64_t)size : (uint64_t)size;
    } else if (type->exponent_bits) {
        stored.bits = narrow_half((double)value, type->exponent_bits);
    } else if (type->size == sizeof(float)) {
        stored.single = (float)value;
    } else {
        stored.wide = (double)value;
    }
    memcpy(element, &stored, type->size);
}

bool type_can_hold(const struct type *type, number value)
{
    union element stored;
    type_store(type, &stored, value);
    number kept = type_load(type, &stored);
    return type->kind == TYPE_FLOAT ? !isfinite(value) || isfinite(kept) : kept == value;
}

static number series_at(const struct series *series, const struct type *type, uint64_t index)
{
    const number *numbers = series->numbers.at;
    if (series->kind == SERIES_LIST)
        return numbers[index % series->numbers.n];
    if (series->kind == SERIES_SEQUENCE)
        return numbers[0] + numbers[1] * (number)index;
    number share =
        (number)XXH3_64bits_withSeed(&index, sizeof index, (uint64_t)numbers[0]) * 0x1p-64L;
    number value = numbers[1] + (numbers[2] - numbers[1]) * share;
    return type->kind == TYPE_FLOAT ? value : floorl(value);
}

void series_fill(const struct series *series, const struct type *type, size_t count, void *out)
{
    if (series->kind == SERIES_BYTES)
        memcpy(out, series->bytes.at, series->bytes.n);
    else
        for (size_t i = 0; i < count; i++)
            type_store(type, (char *)out + i * type->size, series_at(series, type, i));
}
