#include "report/elf_file.h"

Elf *elf_file_open(struct span bytes, struct err *err)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory((char *)bytes.at, bytes.n);
    if (!elf)
        elf_file_damaged(err);
    return elf;
}

void elf_file_close(Elf **elf)
{
    elf_end(*elf);
}

bool elf_file_damaged(struct err *err)
{
    return err_set(err, ERR_INVALID, "damaged ELF data: %s", elf_errmsg(-1));
}

bool elf_file_sections(Elf *elf, struct arena *arena, struct sections *sections, struct err *err)
{
    GElf_Ehdr header;
    size_t count, names;
    if (!gelf_getehdr(elf, &header) || elf_getshdrnum(elf, &count) < 0)
        return elf_file_damaged(err);
    /* libelf shows a file that was cut short as one with no sections. */
    if (header.e_shoff && !count)
        return err_set(err, ERR_INVALID, "the ELF file is cut short: its section table is missing");
    if (count && elf_getshdrstrndx(elf, &names) < 0)
        return elf_file_damaged(err);
    for (size_t i = 1; i < count; i++) {
        struct section *section = LIST_ADD(arena, sections);
        section->handle = elf_getscn(elf, i);
        if (!gelf_getshdr(section->handle, &section->header) ||
            !(section->name = elf_strptr(elf, names, section->header.sh_name)))
            return elf_file_damaged(err);
    }
    return true;
}

bool section_bytes(const struct section *section, struct span *bytes, struct err *err)
{
    Elf_Data *data = elf_rawdata(section->handle, NULL);
    if (!data)
        return elf_file_damaged(err);
    *bytes = data->d_buf ? (struct span){ data->d_buf, data->d_size } : span_of("");
    return true;
}

uint64_t number_at(struct span bytes, size_t offset, size_t size)
{
    uint64_t number = 0;
    for (size_t i = 0; i < size && offset + i < bytes.n; i++)
        number |= (uint64_t)(unsigned char)bytes.at[offset + i] << (8 * i);
    return number;
}
