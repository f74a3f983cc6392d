#include "toolkits/toolkit.h"
#include "base/file.h"
#include "net/log.h"
#include "toolkits/libraries.h"
#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define VERSION_MACRO "#define CUDART_VERSION"

static const char *const own_places[] = {
    "bin/nvcc",    "bin/nvcc.profile", "bin/crt",      "bin/cudafe++",
    "bin/ptxas",   "bin/fatbinary",    "bin/nvlink",   "bin/__nvcc_device_query",
    "bin/bin2c",   "bin/cuobjdump",    "bin/nvdisasm", "bin/cu++filt",
    "bin/nvprune", "bin/tileiras",     "nvvm",         "targets",
    "cccl",        "version.json",     "EULA.txt",     NULL
};
/* The wheels keep their files here. NVIDIA's installers and conda keep only links into `targets`,
 * and conda all its other packages. */
static const char *const shared_places[] = { "include", "lib", "lib64", NULL };

struct scan {
    struct arena *arena;
    struct toolkit *toolkit;
    bool links_only;
    struct strs links;
    struct map paths, dirs;
};

static const char *inside(const struct scan *scan, const char *path)
{
    return arena_strdup(scan->arena, path + strlen(scan->toolkit->root) + 1);
}

static void add(struct scan *scan, struct listed_file listed)
{
    if (!map_mark(scan->arena, &scan->paths, span_of(listed.path)))
        return;
    for (const char *slash = listed.path; (slash = strchr(slash + 1, '/'));)
        map_mark(scan->arena, &scan->dirs,
                 (struct span){ listed.path, (size_t)(slash - listed.path) });
    listed.pieces = NEW(scan->arena, struct digest, listed_piece_count(&listed));
    *LIST_ADD(scan->arena, &scan->toolkit->files) =
        (struct offered_file){ listed, library_of(scan->arena, listed.target ?: listed.path) };
}

static void visit(void *context, const char *path, const struct stat *status)
{
    struct scan *scan = context;
    if (S_ISLNK(status->st_mode))
        strs_add(scan->arena, &scan->links, inside(scan, path));
    else if (S_ISREG(status->st_mode) && !scan->links_only)
        add(scan, (struct listed_file){ inside(scan, path),
                                        status->st_mode & S_IXUSR ? LISTED_PROGRAM : LISTED_DATA,
                                        .size = (uint64_t)status->st_size });
}

static void walk(struct scan *scan, const char *const *places)
{
    for (; *places; places++)
        dir_walk(path_join(scan->arena, scan->toolkit->root, *places), visit, scan);
}

/* Unless the path is taken, or the target is not offered. */
static void add_link(struct scan *scan, const char *path, const char *target)
{
    if (!map_get(&scan->dirs, span_of(path)) &&
        (map_get(&scan->paths, span_of(target)) || map_get(&scan->dirs, span_of(target))))
        add(scan, (struct listed_file){ path, LISTED_LINK, target });
}

static void add_found_links(struct scan *scan)
{
    const char *root = scan->toolkit->root;
    EACH (link, &scan->links) {
        const char *real = path_real(scan->arena, path_join(scan->arena, root, *link));
        if (real && path_is_within(real, root) && !text_is(real, root))
            add_link(scan, *link, inside(scan, real));
        else
            LOG("toolkit_link_left_out", "toolkit", root, "link", *link);
    }
}

/* A wheel cannot hold links, but nvcc, the linker and CMake look for these names. */
static void add_links_that_wheels_lack(struct scan *scan)
{
    struct strs names = dir_names(scan->arena, path_join(scan->arena, scan->toolkit->root, "lib"));
    EACH (name, &names) {
        const char *version = strstr(*name, ".so.");
        if (version)
            add_link(scan, arena_printf(scan->arena, "lib/%.*s.so", (int)(version - *name), *name),
                     path_join(scan->arena, "lib", *name));
    }
    add_link(scan, "lib64", "lib");
    add_link(scan, "nvvm/lib64", "lib");
}

/* The folder of the wheels' files, if `dir` is where pip put them. */
static const char *find_root(struct arena *arena, const char *dir)
{
    struct strs roots = { 0 }, packages = dir_names(arena, path_join(arena, dir, "nvidia"));
    strs_add(arena, &roots, dir);
    EACH (package, &packages)
        strs_add(arena, &roots, arena_printf(arena, "%s/nvidia/%s", dir, *package));
    EACH (root, &roots)
        if (file_is_regular(path_join(arena, *root, "bin/nvcc.profile")))
            return path_real(arena, *root);
    return NULL;
}

static const char *read_version(struct arena *arena, const struct toolkit *toolkit)
{
    EACH (file, &toolkit->files) {
        BUF(text);
        struct err ignored;
        if (!text_ends(file->listed.path, "include/cuda_runtime_api.h") ||
            !file_read(path_join(arena, toolkit->root, file->listed.path), &text, &ignored) ||
            !strstr(text.at, VERSION_MACRO))
            continue;
        unsigned long version =
            strtoul(strstr(text.at, VERSION_MACRO) + strlen(VERSION_MACRO), NULL, 10);
        return arena_printf(arena, "%lu.%lu", version / 1000, version % 1000 / 10);
    }
    return NULL;
}

/* From the program, since a server may offer a toolkit that it could not run. */
static const char *read_processor(const char *nvcc)
{
    Elf64_Ehdr header;
    FD(fd, open(nvcc, O_RDONLY | O_CLOEXEC));
    if (read(fd, &header, sizeof header) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return NULL;
    if (header.e_machine == EM_AARCH64)
        return "aarch64";
    return header.e_machine == EM_X86_64 ? "x86_64" : NULL;
}

static void index_files(struct toolkit *toolkit, struct arena *arena)
{
    EACH (file, &toolkit->files) {
        map_put(arena, &toolkit->by_path, span_of(file->listed.path), file);
        if (file->library && !strs_has(&toolkit->libraries, file->library))
            strs_add(arena, &toolkit->libraries, file->library);
    }
    strs_sort(&toolkit->libraries);
}

bool toolkit_scan(struct toolkit *toolkit, struct arena *arena, const char *dir, struct err *err)
{
    struct scan scan = { arena, toolkit };
    if (!(toolkit->root = find_root(arena, dir)))
        return err_set(
            err, ERR_NOT_FOUND,
            "it has no bin/nvcc.profile; name a toolkit's root, such as /usr/local/cuda");
    walk(&scan, own_places);
    EACH (file, &toolkit->files)
        scan.links_only |= text_starts(file->listed.path, "targets/");
    walk(&scan, shared_places);
    add_found_links(&scan);
    if (!scan.links_only)
        add_links_that_wheels_lack(&scan);
    index_files(toolkit, arena);
    if (!map_get(&toolkit->by_path, span_of("bin/nvcc")) ||
        !(toolkit->processor = read_processor(path_join(arena, toolkit->root, "bin/nvcc"))))
        return err_set(err, ERR_INVALID,
                       "its bin/nvcc is no program for x86_64 or aarch64, or lies outside it");
    if (toolkit->files.n > MOST_LISTED_FILES)
        return err_set(err, ERR_LIMIT, "it is past the limit of %d files", MOST_LISTED_FILES);
    return (toolkit->name = read_version(arena, toolkit)) ||
           err_set(err, ERR_NOT_FOUND, "it lacks the runtime's header cuda_runtime_api.h");
}

bool toolkit_read(const struct toolkit *toolkit, const struct listed_file *file, size_t piece,
                  struct buf *out, struct err *err)
{
    ARENA(arena);
    struct stat status;
    size_t size = listed_piece_size(file, piece);
    FD(fd, open(path_join(&arena, toolkit->root, file->path), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
    if (fd < 0 || fstat(fd, &status) < 0)
        return err_errno(err, "the server cannot read '%s' of CUDA %s", file->path, toolkit->name);
    if ((uint64_t)status.st_size != file->size ||
        pread(fd, buf_reserve(out, size), size, (off_t)(piece * PIECE_BYTES)) != (ssize_t)size)
        return err_set(err, ERR_SYSTEM,
                       "'%s' of CUDA %s has changed on the server, which needs a restart",
                       file->path, toolkit->name);
    buf_commit(out, size);
    return true;
}
