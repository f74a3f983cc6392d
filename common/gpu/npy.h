/* npy.h: NumPy's file format, versions 1 to 3. */
#pragma once
#include "base/err.h"
#include "gpu/values.h"

/* Gives the elements of an array of that type and size, in C order. They borrow `file`. */
bool npy_read(struct span file, const struct type *type, size_t count, struct span *elements,
              struct err *err);
