/* embed.h: a file that the build puts inside a program. */
#pragma once
#include "base/text.h"

/* Defines `static struct span name(void)`. `path` is a string literal that the build gives. */
#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata\n" #name "_start: .incbin \"" path "\"\n" #name "_end:\n"        \
            ".popsection");                                                                        \
    __attribute__((visibility("hidden"))) extern const char name##_start[], name##_end[];          \
    static struct span name(void)                                                                  \
    {                                                                                              \
        return (struct span){ name##_start, (uintptr_t)name##_end - (uintptr_t)name##_start };     \
    }
