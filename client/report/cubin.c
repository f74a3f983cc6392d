/* NVIDIA does not document this format. The tests hold what is read here against ptxas -v. */
#include "report/cubin.h"
#include "base/map.h"
#include "report/elf_file.h"

enum {
    SYMBOL_IS_KERNEL = 0x10,
    FIRST_NEW_ABI = 8,
    OLD_FLAG_SPECIFIC = 0x800,
    NEW_FLAG_SPECIFIC = 0x8,
    OLD_BARRIERS_SHIFT = 20,
    OLD_BARRIERS_MASK = 0x1f,
    OLD_REGISTERS_SHIFT = 24,
    /* From sm_90 on, a kernel's shared section begins with the driver's own bytes. */
    FIRST_ARCH_WITH_RESERVE = 90,
    RESERVED_SHARED = 1024,
    CONSTANT_BANKS = 18,
};

/* An attribute is a format byte, a tag byte, and two bytes of value or of payload size. */
enum { ATTRIBUTE_HEAD = 4, FORMAT_SIZED = 4 };
enum tag {
    TAG_MAX_THREADS = 0x05,
    TAG_COMPAT_SPECIFIC = 0x09,
    TAG_REQUIRED_THREADS = 0x10,
    TAG_FRAME = 0x11,
    TAG_STACK = 0x12,
    TAG_REGISTERS = 0x2f,
    TAG_BARRIERS = 0x4c,
};
struct attribute {
    unsigned tag;
    struct span value;
};
struct attributes LIST_OF(struct attribute);

struct reader {
    struct arena *scratch;
    struct err *err;
    struct map sections;  /* by name */
    struct map functions; /* the value in .nv.info for each tag and symbol index */
};

bool cubin_starts(struct span bytes)
{
    return span_starts(bytes, ELFMAG) &&
           number_at(bytes, offsetof(Elf64_Ehdr, e_machine), 2) == EM_CUDA;
}

static const struct section *find(struct reader *reader, const char *prefix, const char *symbol)
{
    ARENA(arena);
    return map_get(&reader->sections, span_of(arena_printf(&arena, "%s%s", prefix, symbol)));
}

static int64_t size_of(struct reader *reader, const char *prefix, const char *symbol)
{
    const struct section *section = find(reader, prefix, symbol);
    return section ? (uint32_t)section->header.sh_size : 0;
}

static bool read_attributes(struct reader *reader, const struct section *section,
                            struct attributes *attributes)
{
    struct span rest = { 0 };
    if (section && !section_bytes(section, &rest, reader->err))
        return false;
    while (rest.n) {
        bool is_sized = rest.at[0] == FORMAT_SIZED;
        size_t size = ATTRIBUTE_HEAD + (is_sized ? number_at(rest, 2, 2) : 0);
        if (size > rest.n)
            return err_set(reader->err, ERR_INVALID, "a cubin attribute runs past its section");
        size_t skip = is_sized ? ATTRIBUTE_HEAD : 2;
        *LIST_ADD(reader->scratch, attributes) =
            (struct attribute){ (unsigned char)rest.at[1], { rest.at + skip, size - skip } };
        rest = (struct span){ rest.at + size, rest.n - size };
    }
    return true;
}

static bool read_arch(struct reader *reader, const GElf_Ehdr *header, struct arch *arch)
{
    bool is_new = header->e_ident[EI_ABIVERSION] >= FIRST_NEW_ABI;
    struct attributes compat = { 0 };
    struct span command = span_of("");
    const struct section *note = find(reader, ".note.nv.tkinfo", "");
    if (!read_attributes(reader, find(reader, ".nv.compat", ""), &compat) ||
        (note && !section_bytes(note, &command, reader->err)))
        return false;
    arch->number = (is_new ? header->e_flags >> 8 : header->e_flags) & 0xff;
    if (header->e_flags & (is_new ? NEW_FLAG_SPECIFIC : OLD_FLAG_SPECIFIC))
        arch->suffix = 'a';
    EACH (attribute, &compat)
        if (attribute->tag == TAG_COMPAT_SPECIFIC && number_at(attribute->value, 0, 1))
            arch->suffix = 'a';
    /* Only the recorded command line tells a family target from a plain one. */
    if (span_contains(command, arena_printf(reader->scratch, "-arch sm_%uf", arch->number)))
        arch->suffix = 'f';
    return true;
}

static struct span function_key(struct reader *reader, unsigned tag, uint64_t symbol_index)
{
    return span_copy(reader->scratch, (struct span){ (char *)(uint64_t[]){ tag, symbol_index },
                                                     2 * sizeof(uint64_t) });
}

static bool index_functions(struct reader *reader)
{
    struct attributes attributes = { 0 };
    if (!read_attributes(reader, find(reader, ".nv.info", ""), &attributes))
        return false;
    EACH (attribute, &attributes)
        if (attribute->value.n == 8)
            map_put(reader->scratch, &reader->functions,
                    function_key(reader, attribute->tag, number_at(attribute->value, 0, 4)),
                    &attribute->value);
    return true;
}

/* All ones stands for a stack that recursion leaves unbounded. */
static int64_t function_figure(struct reader *reader, enum tag tag, size_t symbol_index)
{
    const struct span *value = map_get(&reader->functions, function_key(reader, tag, symbol_index));
    uint64_t figure = value ? number_at(*value, 4, 4) : UINT32_MAX;
    return figure == UINT32_MAX ? UNKNOWN : (int64_t)figure;
}

static int64_t threads_in(struct span dimensions)
{
    return (int64_t)(number_at(dimensions, 0, 2) * number_at(dimensions, 4, 2) *
                     number_at(dimensions, 8, 2));
}

static void read_figures(struct reader *reader, struct kernel *kernel, size_t symbol_index)
{
    const struct section *text = find(reader, ".text.", kernel->symbol);
    kernel->registers = function_figure(reader, TAG_REGISTERS, symbol_index);
    kernel->stack = function_figure(reader, TAG_STACK, symbol_index);
    kernel->stack_frame = function_figure(reader, TAG_FRAME, symbol_index);
    /* Older toolkits keep these two in the header of the code's section. */
    if (text && kernel->registers == UNKNOWN && text->header.sh_info >> OLD_REGISTERS_SHIFT)
        kernel->registers = text->header.sh_info >> OLD_REGISTERS_SHIFT;
    if (text && kernel->barriers == UNKNOWN)
        kernel->barriers =
            (int64_t)(text->header.sh_flags >> OLD_BARRIERS_SHIFT & OLD_BARRIERS_MASK);
    kernel->shared = size_of(reader, ".nv.shared.", kernel->symbol);
    if (kernel->arch.number >= FIRST_ARCH_WITH_RESERVE && kernel->shared >= RESERVED_SHARED)
        kernel->shared -= RESERVED_SHARED;
    kernel->module_constant = size_of(reader, ".nv.constant3", "");
    kernel->constant = 0;
    for (int bank = 0; bank < CONSTANT_BANKS; bank++)
        kernel->constant +=
            size_of(reader, arena_printf(reader->scratch, ".nv.constant%d.", bank), kernel->symbol);
}

static bool read_kernel(struct reader *reader, struct kernel *kernel, size_t symbol_index)
{
    struct attributes attributes = { 0 };
    /* What an unlinked kernel calls can still raise its registers, stack, memory and barriers. */
    bool is_final = kernel->code != CODE_UNLINKED;
    if (!read_attributes(reader, find(reader, ".nv.info.", kernel->symbol), &attributes))
        return false;
    EACH (attribute, &attributes) {
        if (attribute->tag == TAG_MAX_THREADS)
            kernel->max_threads = threads_in(attribute->value);
        else if (attribute->tag == TAG_REQUIRED_THREADS)
            kernel->required_threads = threads_in(attribute->value);
        else if (attribute->tag == TAG_BARRIERS && is_final)
            kernel->barriers = (int64_t)number_at(attribute->value, 0, 1);
    }
    if (is_final)
        read_figures(reader, kernel, symbol_index);
    return true;
}

bool cubin_read(struct cubin *cubin, struct span bytes, struct arena *arena,
                struct kernels *kernels, struct err *err)
{
    ARENA(scratch);
    struct reader reader = { &scratch, err };
    struct sections sections = { 0 };
    GElf_Ehdr header;
    GElf_Sym symbol;
    if (!cubin_starts(bytes))
        return err_set(err, ERR_INVALID, "machine code for a GPU lacks its ELF header");
    ELF_FILE(elf, elf_file_open(bytes, err));
    if (!elf || !elf_file_sections(elf, &scratch, &sections, err))
        return false;
    EACH (section, &sections)
        map_put(&scratch, &reader.sections, span_of(section->name), section);
    const struct section *table = find(&reader, ".symtab", "");
    if (!table)
        return err_set(err, ERR_INVALID, "the cubin has no symbol table");
    Elf_Data *symbols = elf_getdata(table->handle, NULL);
    if (!symbols || !gelf_getehdr(elf, &header))
        return elf_file_damaged(err);
    if (!read_arch(&reader, &header, &cubin->arch) || !index_functions(&reader))
        return false;
    cubin->is_unlinked = header.e_type == ET_REL;
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || !(symbol.st_other & SYMBOL_IS_KERNEL) ||
            symbol.st_shndx == SHN_UNDEF)
            continue;
        const char *name = elf_strptr(elf, table->header.sh_link, symbol.st_name);
        if (!name)
            return elf_file_damaged(err);
        struct kernel *kernel = kernels_add(arena, kernels, span_of(name), cubin->arch,
                                            cubin->is_unlinked ? CODE_UNLINKED : CODE_MACHINE);
        if (!read_kernel(&reader, kernel, (size_t)i))
            return false;
    }
    return true;
}
