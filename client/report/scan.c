#include "report/scan.h"
#include "base/map.h"
#include "report/cubin.h"
#include "report/elf_file.h"
#include "report/fatbin.h"
#include "report/ptx.h"
#include <ar.h>

static void keep(struct scan *scan, struct piece piece)
{
    if (!(piece.kind == PIECE_PTX ? scan->keeps_ptx : scan->keeps_separable))
        return;
    piece.bytes = span_copy(scan->arena, piece.bytes);
    *LIST_ADD(scan->arena, &scan->pieces) = piece;
}

static void name_file(struct scan *scan, size_t first, const char *file)
{
    for (size_t i = first; i < scan->kernels.n; i++)
        scan->kernels.at[i].file = file;
}

static bool scan_cubin(struct scan *scan, const char *file, struct span bytes, struct arch arch,
                       struct err *err)
{
    struct cubin cubin = { arch };
    size_t first = scan->kernels.n;
    if (!cubin_read(&cubin, bytes, scan->arena, &scan->kernels, err))
        return false;
    name_file(scan, first, file);
    if (cubin.is_unlinked)
        keep(scan, (struct piece){ file, cubin.arch, PIECE_UNLINKED, bytes });
    return true;
}

static bool has_image(const struct fatbin *fatbin, enum image_kind kind, struct arch arch)
{
    EACH (image, &fatbin->images)
        if (image->kind == kind && image->arch.number == arch.number)
            return true;
    return false;
}

/* A cubin does not record the second launch bound; the PTX beside it does. */
static void copy_min_blocks(struct scan *scan, size_t first, struct span text)
{
    ARENA(scratch);
    struct kernels entries = { 0 };
    struct map by_symbol = { 0 };
    struct arch arch = ptx_read(text, &scratch, &entries);
    EACH (entry, &entries)
        map_put(&scratch, &by_symbol, span_of(entry->symbol), entry);
    for (size_t i = first; i < scan->kernels.n; i++) {
        struct kernel *kernel = &scan->kernels.at[i];
        const struct kernel *entry = map_get(&by_symbol, span_of(kernel->symbol));
        if (entry && kernel->arch.number == arch.number)
            kernel->min_blocks = entry->min_blocks;
    }
}

static void scan_lone_ptx(struct scan *scan, const char *file, struct span text, bool has_lto)
{
    size_t first = scan->kernels.n;
    text.n = strnlen(text.at, text.n);
    struct arch arch = ptx_read(text, scan->arena, &scan->kernels);
    name_file(scan, first, file);
    for (size_t i = first; has_lto && i < scan->kernels.n; i++)
        scan->kernels.at[i].code = CODE_UNLINKED;
    if (!has_lto)
        keep(scan, (struct piece){ file, arch, PIECE_PTX, text });
}

static bool scan_fatbin(struct scan *scan, const char *file, const struct fatbin *fatbin,
                        struct err *err)
{
    BUF(room);
    struct span bytes;
    size_t first = scan->kernels.n;
    EACH (image, &fatbin->images)
        if (image->kind == IMAGE_CUBIN && !(image_unpack(image, &room, &bytes, err) &&
                                            scan_cubin(scan, file, bytes, image->arch, err)))
            return false;
    EACH (image, &fatbin->images) {
        bool has_cubin = has_image(fatbin, IMAGE_CUBIN, image->arch);
        if (image->kind == IMAGE_LTO && !has_cubin)
            keep(scan, (struct piece){ file, image->arch, PIECE_LTO, fatbin->bytes });
        if (image->kind != IMAGE_PTX)
            continue;
        if (!image_unpack(image, &room, &bytes, err))
            return false;
        if (has_cubin)
            copy_min_blocks(scan, first, bytes);
        else
            scan_lone_ptx(scan, file, bytes, has_image(fatbin, IMAGE_LTO, image->arch));
    }
    return true;
}

static bool scan_fatbins(struct scan *scan, const char *file, struct span rest, struct err *err)
{
    while (rest.n) {
        ARENA(scratch);
        struct fatbin fatbin;
        if (!fatbin_take(&fatbin, &rest, &scratch, err) || !scan_fatbin(scan, file, &fatbin, err))
            return false;
    }
    return true;
}

static bool scan_host_code(struct scan *scan, const char *file, struct span bytes, struct err *err)
{
    ARENA(scratch);
    struct sections sections = { 0 };
    struct span fatbins;
    ELF_FILE(elf, elf_file_open(bytes, err));
    if (!elf || !elf_file_sections(elf, &scratch, &sections, err))
        return false;
    EACH (section, &sections)
        if (text_matches(section->name, STRS(".nv_fatbin", "__nv_relfatbin")) &&
            !(section_bytes(section, &fatbins, err) && scan_fatbins(scan, file, fatbins, err)))
            return false;
    return true;
}

static bool scan_archive(struct scan *scan, const char *file, struct span bytes, struct err *err)
{
    size_t end = SARMAG;
    ELF_FILE(archive, elf_file_open(bytes, err));
    for (Elf_Cmd command = ELF_C_READ_MMAP; archive && command != ELF_C_NULL;) {
        ELF_FILE(member, elf_begin(-1, command, archive));
        const Elf_Arhdr *header = member ? elf_getarhdr(member) : NULL;
        if (!header)
            break;
        size_t start = (size_t)elf_getbase(member), size = (size_t)header->ar_size;
        if (start < end || start > bytes.n || size > bytes.n - start)
            break;
        struct span content = { bytes.at + start, size };
        const char *name = arena_printf(scan->arena, "%s(%s)", file, header->ar_name);
        if (scan_knows(content) && !span_starts(content, ARMAG) &&
            !scan_bytes(scan, name, content, err))
            return err_wrap(err, "member '%s'", header->ar_name);
        end = start + size;
        command = elf_next(member);
    }
    /* libelf ends a damaged archive as it ends a whole one. The last member may be padded. */
    return archive && (end + 1 >= bytes.n ||
                       err_set(err, ERR_INVALID, "the archive is damaged after byte %zu", end));
}

bool scan_knows(struct span bytes)
{
    return span_starts(bytes, ELFMAG) || span_starts(bytes, ARMAG) || fatbin_starts(bytes);
}

bool scan_bytes(struct scan *scan, const char *file, struct span bytes, struct err *err)
{
    if (!scan_knows(bytes))
        return err_set(err, ERR_INVALID,
                       "it is no CUDA source, cubin, fatbin, object, archive, library or program");
    if (cubin_starts(bytes))
        return scan_cubin(scan, file, bytes, (struct arch){ 0 }, err);
    if (fatbin_starts(bytes))
        return scan_fatbins(scan, file, bytes, err);
    return span_starts(bytes, ARMAG) ? scan_archive(scan, file, bytes, err)
                                     : scan_host_code(scan, file, bytes, err);
}
