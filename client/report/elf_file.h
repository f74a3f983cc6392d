/* elf_file.h: ELF files and archives in memory, through libelf. */
#pragma once
#include "base/err.h"
#include "base/text.h"
#include <gelf.h>

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define ELF_FILE(name, value) SCOPED(elf_file_close) Elf *name = (value)
/* Borrows the bytes. NULL on failure. */
Elf *elf_file_open(struct span bytes, struct err *err);
void elf_file_close(Elf **elf);
/* Sets ERR_INVALID with libelf's last complaint. */
bool elf_file_damaged(struct err *err);

struct section {
    const char *name;
    GElf_Shdr header;
    Elf_Scn *handle;
};
struct sections LIST_OF(struct section);

bool elf_file_sections(Elf *elf, struct arena *arena, struct sections *sections, struct err *err);
bool section_bytes(const struct section *section, struct span *bytes, struct err *err);

/* The little-endian number of `size` bytes at `offset`; bytes past the end count as 0. */
uint64_t number_at(struct span bytes, size_t offset, size_t size);
