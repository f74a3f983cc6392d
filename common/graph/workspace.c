#include "graph/workspace.h"
#include "base/embed.h"
#include "base/env.h"
#include "graph/filter.h"
#include "graph/huge_pages.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

EMBED(stub_preload, PRELOAD_STUB_PATH)
#define STUB_PRELOAD "/.rnvcc/stub.so"

static const char *outside(const struct workspace *space, const char *path)
{
    return arena_printf(space->arena, "%s%s", space->root, path);
}

/* A stage with impossible paths must not count against the worker. */
static bool cannot_lay_out(const char *path, struct err *err)
{
    bool is_the_machines = errno == ENOSPC || errno == EDQUOT || errno == EROFS || errno == EIO ||
                           errno == EACCES || errno == ENOMEM || errno == EMFILE || errno == ENFILE;
    err_errno(err, "cannot lay out '%s'", path);
    err->code = is_the_machines ? ERR_SYSTEM : ERR_INVALID;
    return false;
}

static const char *enter_dir(struct workspace *space, const char *path, int *links);

/* One step of a path, below a directory that is free of links. */
static const char *enter_name(struct workspace *space, const char *dir, const char *name,
                              int *links)
{
    if (text_matches(name, STRS("", ".")))
        return dir;
    if (text_is(name, ".."))
        return path_dir(space->arena, dir);
    const char *path = path_join(space->arena, dir, name), *place = outside(space, path);
    struct stat status;
    if (mkdir(place, 0700) == 0)
        return path;
    if (errno != EEXIST || lstat(place, &status) < 0)
        return NULL;
    if (S_ISDIR(status.st_mode))
        return path;
    const char *target = path_link_target(space->arena, place);
    if (!target || ++*links > MOST_LINKS)
        return NULL;
    if (space->own_files && path_is_within(target, space->root))
        target += strlen(space->root);
    return enter_dir(space, path_join(space->arena, dir, target), links);
}

/* Makes the directory as `mkdir -p` would under chroot, and gives its path without links. */
static const char *enter_dir(struct workspace *space, const char *path, int *links)
{
    if (text_is(path, "/"))
        return path;
    const char *dir = map_get(&space->dirs, span_of(path));
    if (dir || *path != '/')
        return dir;
    const char *parent = enter_dir(space, path_dir(space->arena, path), links);
    dir = parent ? enter_name(space, parent, path_base(path), links) : NULL;
    if (dir)
        map_put(space->arena, &space->dirs, span_of(path), dir);
    return dir;
}

static const char *make_dir(struct workspace *space, const char *path, struct err *err)
{
    int links = 0;
    errno = ENAMETOOLONG;
    const char *dir = strlen(path) < 4096 ? enter_dir(space, path, &links) : NULL;
    if (!dir)
        cannot_lay_out(path, err);
    return dir;
}

/* Makes the file's directory and gives the file's path in it. */
static const char *make_parent(struct workspace *space, const char *path, struct err *err)
{
    path = path_join(space->arena, space->stage->dir, path);
    if (text_matches(path_base(path), STRS("", ".", ".."))) {
        err_set(err, ERR_INVALID, "'%s' cannot name a file", path);
        return NULL;
    }
    const char *dir = make_dir(space, path_dir(space->arena, path), err);
    if (!dir)
        return NULL;
    strs_add(space->arena, &space->files, path = path_join(space->arena, dir, path_base(path)));
    return path;
}

/* Replaces what is there, and so never writes through a link. */
static int create(const char *place)
{
    unlink(place);
    return open(place, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0700);
}

bool workspace_add(struct workspace *space, const char *path, struct span bytes, struct err *err)
{
    if (!(path = make_parent(space, path, err)))
        return false;
    FD(fd, create(outside(space, path)));
    return (fd >= 0 && fd_write(fd, bytes)) || cannot_lay_out(path, err);
}

bool workspace_reserve(struct workspace *space, const char *path, bool is_dir, struct err *err)
{
    const char *real = is_dir ? make_dir(space, path, err) : make_parent(space, path, err);
    if (real && !text_is(real, path))
        return err_set(err, ERR_INVALID, "a stage may not replace %s", path);
    return real && (is_dir || workspace_add(space, path, span_of(""), err));
}

static bool is_writable(const struct workspace *space, const char *path)
{
    EACH (dir, &space->writable)
        if (path_is_within(path, *dir))
            return true;
    return false;
}

static const char *own_path(const struct workspace *space, const struct digest *id)
{
    return space->own_files ? map_get(space->own_files, digest_span(id)) : NULL;
}

/* The user may have edited it since it was hashed, and the stage's key promises the old bytes. */
static bool add_own_file(struct workspace *space, const char *path, const struct digest *id,
                         struct err *err)
{
    BUF(bytes);
    if (!file_read(own_path(space, id), &bytes, err))
        return false;
    struct digest actual = digest_of(buf_span(&bytes));
    if (!digest_equal(&actual, id))
        return err_set(err, ERR_FAULT, "'%s' changed during the compile", path);
    return workspace_add(space, path, buf_span(&bytes), err);
}

static bool add_blob(struct workspace *space, const char *path, const struct digest *id,
                     struct err *err)
{
    VIEW(blob);
    if (own_path(space, id))
        return add_own_file(space, path, id, err);
    if (!(path = make_parent(space, path, err)))
        return false;
    /* A hard link where the tool can write would let it change the store. */
    if (!is_writable(space, path) && store_has(space->store, id) &&
        link(store_path(space->arena, space->store, id), outside(space, path)) == 0)
        return true;
    return store_view(space->store, id, &blob, err) && workspace_add(space, path, blob.bytes, err);
}

static bool add_link(struct workspace *space, const char *place, const char *target)
{
    bool would_escape = space->own_files && *target == '/';
    return symlink(would_escape ? outside(space, target) : target, place) == 0 || errno == EEXIST;
}

static bool add_placeholder(const char *place, const struct tree_entry *entry)
{
    const struct timespec time = { (time_t)entry->modified_s, 0 };
    FD(fd, open(place, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0700));
    return fd < 0 ? errno == EEXIST
                  : ftruncate(fd, (off_t)entry->size) == 0 &&
                        futimens(fd, (struct timespec[]){ time, time }) == 0;
}

static bool add_entry(struct workspace *space, const struct tree_entry *entry, struct err *err)
{
    if (entry->kind == ENTRY_DIR)
        return make_dir(space, entry->path, err);
    /* The client's own programs run where they are, so they only have to be found here. */
    const char *program = entry->kind == ENTRY_CODE ? own_path(space, &entry->id) : NULL;
    if (tree_entry_has_blob(entry) && !program)
        return add_blob(space, entry->path, &entry->id, err);
    const char *path = make_parent(space, entry->path, err);
    if (!path)
        return false;
    return (program ? symlink(program, outside(space, path)) == 0 || errno == EEXIST
            : entry->kind == ENTRY_LINK ? add_link(space, outside(space, path), entry->target)
                                        : add_placeholder(outside(space, path), entry)) ||
           cannot_lay_out(path, err);
}

static bool add_entries(struct workspace *space, const struct tree *tree, bool files,
                        struct err *err)
{
    EACH (entry, tree)
        if (files == (entry->kind != ENTRY_DIR && entry->kind != ENTRY_LINK) &&
            !add_entry(space, entry, err))
            return false;
    return true;
}

static void allow_writes(struct workspace *space, const char *dir)
{
    struct strs outermost = { 0 };
    if (is_writable(space, dir))
        return;
    EACH (other, &space->writable)
        if (!path_is_within(*other, dir))
            strs_add(space->arena, &outermost, *other);
    strs_add(space->arena, &outermost, dir);
    space->writable = outermost;
}

/* Each output's directory is opened now: later the tool may have put a link in its path. */
static bool prepare_outputs(struct workspace *space, struct err *err)
{
    if (!(space->dir = make_dir(space, space->stage->dir, err)))
        return false;
    allow_writes(space, space->dir);
    if (!workspace_reserve(space, WORKSPACE_TEMPORARY, true, err))
        return false;
    allow_writes(space, WORKSPACE_TEMPORARY);
    EACH (output, &space->stage->outputs) {
        const char *path = make_parent(space, output->path, err);
        if (!path)
            return false;
        const char *dir = path_dir(space->arena, path);
        allow_writes(space, dir);
        *LIST_ADD(space->arena, &space->output_dirs) =
            open(outside(space, dir), O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    return true;
}

static bool splice_input(struct workspace *space, const struct stage_file *input, struct err *err)
{
    VIEW(assembly);
    VIEW(fatbin);
    BUF(spliced);
    const struct stage_file *base = space->stage->inputs.at;
    while (!text_is(base->path, input->path))
        base++;
    if (!store_view(space->store, &base->id, &assembly, err) ||
        !store_view(space->store, &input->id, &fatbin, err))
        return false;
    if (!filter_splice(assembly.bytes, fatbin.bytes, &spliced))
        return err_set(err, ERR_FAULT, "the assembly has no single place for the fatbin");
    return workspace_add(space, input->path, buf_span(&spliced), err);
}

static bool add_inputs(struct workspace *space, struct err *err)
{
    /* An unset input is an output that its tool did not write; the next tool finds none either. */
    EACH (input, &space->stage->inputs)
        if (digest_is_set(&input->id) &&
            !(input->filter == FILTER_SPLICE ? splice_input(space, input, err)
                                             : add_blob(space, input->path, &input->id, err)))
            return false;
    return true;
}

static const struct stage_file *early_output(const struct workspace *space)
{
    EACH (output, &space->stage->outputs)
        if (output->filter == FILTER_EARLY)
            return output;
    return NULL;
}

static bool is_hungry(enum tool tool)
{
    return tool == TOOL_CUDAFE || tool == TOOL_CICC || tool == TOOL_HOST;
}

static bool prepare_env(struct workspace *space, struct err *err)
{
    const char *temporary = WORKSPACE_TEMPORARY;
    space->env = env_copy(space->arena, &space->stage->env);
    strs_add_all(space->arena, &space->env, space->stage->display_env.at);
    env_set(space->arena, &space->env, "TMPDIR",
            space->own_files ? outside(space, temporary) : temporary);
    bool takes_huge_pages = is_hungry(space->stage->tool) && huge_pages_help();
    if (takes_huge_pages)
        env_set(space->arena, &space->env, HUGE_PAGES_SIGNAL, "1");
    /* The loader splits its list at these characters; a shortcut is not worth an error. */
    if (!(takes_huge_pages || early_output(space)) ||
        (space->own_files && strpbrk(space->root, " :")))
        return true;
    env_set(space->arena, &space->env, "LD_PRELOAD",
            space->own_files ? outside(space, STUB_PRELOAD) : STUB_PRELOAD);
    return workspace_add(space, STUB_PRELOAD, stub_preload(), err);
}

struct tally {
    size_t files;
    uint64_t bytes;
};

static void count_file(void *context, const char *path, const struct stat *status)
{
    struct tally *tally = context;
    tally->files += !strstr(path, "/.rnvcc/");
    tally->bytes += 4096 + (uint64_t)status->st_blocks * 512;
}

static struct tally tally_writable(const struct workspace *space)
{
    ARENA(arena);
    struct tally tally = { 0 };
    EACH (dir, &space->writable)
        /* What a job hides may be of any size. */
        if (!dir_walk(arena_printf(&arena, "%s%s", space->root, *dir), count_file, &tally))
            return (struct tally){ .files = SIZE_MAX, .bytes = UINT64_MAX };
    return tally;
}

uint64_t workspace_usage(const struct workspace *space)
{
    return tally_writable(space).bytes;
}

bool workspace_build(struct workspace *space, struct err *err)
{
    struct tree tree = { 0 };
    /* Links first, because they decide where the writable directories really are. */
    if (!stage_read_trees(space->stage, space->store, space->arena, &tree, err) ||
        !add_entries(space, &tree, false, err) || !prepare_outputs(space, err) ||
        !add_entries(space, &tree, true, err) || !add_inputs(space, err) ||
        !prepare_env(space, err))
        return false;
    space->files_before = tally_writable(space).files;
    return true;
}

static int open_output(const struct workspace *space, const struct stage_file *output)
{
    struct stat status;
    int fd = openat(space->output_dirs.at[output - space->stage->outputs.at],
                    path_base(output->path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 && (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)))
        fd_close(&fd);
    return fd;
}

static struct digest peek_at_last_output(const struct workspace *space)
{
    char text[1024];
    const struct stage_files *outputs = &space->stage->outputs;
    FD(fd, open_output(space, &outputs->at[outputs->n - 1]));
    ssize_t got = read(fd, text, sizeof text);
    return got > 0 && (size_t)got < sizeof text ? digest_of((struct span){ text, (size_t)got })
                                                : (struct digest){ 0 };
}

bool workspace_take_early(struct workspace *space, struct preview *preview)
{
    BUF(text);
    char tail[1024];
    struct err ignored;
    const struct stage_file *output = space->announced ? NULL : early_output(space);
    FD(fd, output ? open_output(space, output) : -1);
    if (fd < 0)
        return false;
    off_t size = lseek(fd, 0, SEEK_END), window = sizeof tail;
    ssize_t got = pread(fd, tail, sizeof tail, size > window ? size - window : 0);
    if (got <= 0 || !filter_stub_looks_complete((struct span){ tail, (size_t)got }))
        return false;
    space->announced = true;
    preview->last = peek_at_last_output(space);
    return lseek(fd, 0, SEEK_SET) == 0 && fd_read(fd, &text) &&
           store_put(space->store, buf_span(&text), &preview->early, &ignored);
}

static bool keep_output(struct workspace *space, const struct stage_file *output, int fd,
                        struct result *result, struct err *err)
{
    VIEW(file);
    BUF(filtered);
    struct digest *id = &result->outputs.at[output - space->stage->outputs.at];
    if (!view_fd(&file, fd))
        return err_errno(err, "cannot read '%s'", output->path);
    if (output->filter == FILTER_NO_BODIES)
        filter_no_bodies(file.bytes, &filtered);
    else if (output->filter == FILTER_HOLLOW)
        result->needs_client |= !filter_hollow(file.bytes, &filtered);
    else
        return store_put(space->store, file.bytes, id, err);
    return store_put(space->store, buf_span(&filtered), id, err);
}

/* Quoted lines are indented, and these messages repeat words of the source's own choosing. */
static bool is_users_text(struct span line)
{
    return span_starts(line, " ") || span_starts(line, "\t") || span_contains(line, "#error") ||
           span_contains(line, "#warning") || span_contains(line, "#pragma message") ||
           span_contains(line, "static assertion") || span_contains(line, "static_assert");
}

static bool mentions(const struct capture *capture, const char *const *phrases)
{
    for (struct span rest = buf_span(&capture->errors), line;
         capture->status && span_next_line(&rest, &line);)
        for (const char *const *phrase = phrases; *phrase; phrase++)
            if (span_contains(line, *phrase) && !is_users_text(line))
                return true;
    return false;
}

static bool disk_is_nearly_full(const struct workspace *space)
{
    struct statvfs disk;
    return statvfs(space->root, &disk) == 0 && disk.f_bavail * disk.f_frsize < 256 << 20;
}

static bool check_machine(const struct workspace *space, const struct capture *capture,
                          struct err *err)
{
    /* 126 and 127 come from the loader, and 128 + N from a signal; ptxas's errors give 255. */
    bool abnormal = capture->status < 0 || (capture->status >= 126 && capture->status < 255);
    bool is_full = mentions(capture, STRS("No space left on device", "Disk quota exceeded"));
    if (!abnormal && !is_full &&
        !mentions(capture, STRS("ut of memory", "emory allocation failure",
                                "Cannot allocate memory", "signal terminated program",
                                "File size limit", "Resource temporarily unavailable")))
        return true;
    struct span said = span_trim(buf_span(&capture->errors));
    return err_set(err, is_full && disk_is_nearly_full(space) ? ERR_SYSTEM : ERR_FAULT,
                   "%s ended abnormally with status %d: %.*s", tool_name(space->stage->tool),
                   capture->status, said.n > 300 ? 300 : (int)said.n, said.at);
}

bool workspace_collect(struct workspace *space, const struct capture *capture,
                       struct result *result, struct err *err)
{
    size_t n = space->stage->outputs.n, expected = space->files_before;
    struct map seen = { 0 };
    /* How a program of the user's ends, and what it leaves, is its own affair. */
    bool is_tool = !stage_uses_gpu(space->stage);
    if (is_tool && !check_machine(space, capture, err))
        return false;
    result->status = capture->status < 0 ? 128 - capture->status : capture->status;
    result->out = span_copy(space->arena, buf_span(&capture->out));
    result->errors = span_copy(space->arena, buf_span(&capture->errors));
    result->outputs = (struct digests){ NEW(space->arena, struct digest, n), n, n };
    result->needs_client =
        is_tool && mentions(capture, STRS("No such file or directory", "Read-only file system",
                                          "ile not found", "ould not find", "ould not open",
                                          "annot open", "could not be opened", "can't open"));
    EACH (output, &space->stage->outputs) {
        FD(fd, open_output(space, output));
        if (fd < 0)
            continue;
        expected += map_mark(space->arena, &seen, span_of(output->path));
        if (output->filter != FILTER_DISCARD && !keep_output(space, output, fd, result, err))
            return false;
    }
    result->needs_client |= is_tool && !capture->status && tally_writable(space).files > expected;
    return true;
}

bool workspace_empty(struct workspace *space)
{
    struct stat status;
    EACH (file, &space->files)
        if (!is_writable(space, *file) && unlink(outside(space, *file)) < 0 && errno != ENOENT)
            return false;
    EACH (dir, &space->writable) {
        dir_remove(outside(space, *dir));
        if (text_is(*dir, "/") || lstat(outside(space, *dir), &status) == 0)
            return false;
    }
    return true;
}

void workspace_release(struct workspace *space)
{
    EACH (fd, &space->output_dirs)
        fd_close(fd);
    if (space->root)
        dir_remove(space->root);
}
