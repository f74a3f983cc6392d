#include "compile/posting.h"
#include <limits.h>
#include <stdlib.h>

#define DEFAULT_SOURCE "kernel.cu"
enum {
    LONGEST_NAME = 1024,
    MOST_FOLDERS_DEEP = 32,
    MOST_FLAG_BYTES = 64 << 10,
    LONGEST_CHOICE = 256
};

/* What a name in `names` stands for. */
static const char a_file, a_folder;

void posting_init(struct posting *posting, struct arena *arena)
{
    *posting = (struct posting){ arena,
                                 { .report = true, .gpu = "", .sanitizer = "" },
                                 .toolkit = "",
                                 .wait_s = WAIT_TO_THE_END };
}

static bool is_plain_path(struct arena *arena, const char *name)
{
    struct strs parts = strs_split(arena, name, '/');
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at < ' ')
            return false;
    EACH (part, &parts)
        if (text_matches(*part, STRS("", ".", "..")))
            return false;
    return true;
}

static bool check_name(const char *name, struct err *err)
{
    ARENA(arena);
    if (strlen(name) > LONGEST_NAME)
        return err_set(err, ERR_LIMIT, "a file's name is past the limit of %d bytes", LONGEST_NAME);
    if (!is_plain_path(&arena, name))
        return err_set(err, ERR_INVALID,
                       "'%.200s' cannot name a file: give a relative path without '..' or control "
                       "characters",
                       name);
    struct strs parts = strs_split(&arena, name, '/');
    EACH (part, &parts)
        if (strlen(*part) > NAME_MAX || parts.n > MOST_FOLDERS_DEEP)
            return err_set(err, ERR_LIMIT, "'%.200s' is past the limit of %d parts of %d bytes",
                           name, MOST_FOLDERS_DEEP, NAME_MAX);
    return true;
}

static bool claim_name(struct posting *posting, const char *name, struct err *err)
{
    for (const char *end = name; *end;) {
        end = strchrnul(end + 1, '/');
        struct span path = { name, (size_t)(end - name) };
        const char *known = map_get(&posting->names, path);
        if (known && (known == &a_file || !*end))
            return err_set(err, ERR_INVALID,
                           "two files need the name '%.*s'; with curl, ';filename=PATH' gives one "
                           "its folder",
                           (int)path.n, path.at);
        map_put(posting->arena, &posting->names, path, *end ? &a_folder : &a_file);
    }
    return posting->names.n <= 2 * (size_t)POSTING_MOST_FILES ||
           err_set(err, ERR_LIMIT, "the files and their folders are past the limit of %d",
                   2 * POSTING_MOST_FILES);
}

static bool add_file(struct posting *posting, const char *name, struct span bytes, struct err *err)
{
    while (text_starts(name, "./"))
        name += strlen("./");
    if (posting->files.n == POSTING_MOST_FILES)
        return err_set(err, ERR_LIMIT, "the files are past the limit of %d", POSTING_MOST_FILES);
    if (!check_name(name, err) ||
        !claim_name(posting, name = arena_strdup(posting->arena, name), err))
        return false;
    *LIST_ADD(posting->arena, &posting->files) =
        (struct posted_file){ name, span_copy(posting->arena, bytes) };
    return true;
}

static bool add_source(struct posting *posting, const char *name, struct span bytes,
                       struct err *err)
{
    if (posting->order.source)
        return err_set(err, ERR_INVALID, "a post has one 'source'; send other files as 'file'");
    /* curl calls its standard input "-". */
    if (!add_file(posting, !name || text_matches(name, STRS("", "-")) ? DEFAULT_SOURCE : name,
                  bytes, err))
        return false;
    name = posting->order.source = posting->files.at[posting->files.n - 1].name;
    return *name != '-' ||
           err_set(err, ERR_INVALID, "nvcc would take the name '%.200s' for a flag", name);
}

static bool add_flag(struct posting *posting, struct span text, bool is_line, struct err *err)
{
    if ((posting->flag_bytes += text.n + 1) > MOST_FLAG_BYTES)
        return err_set(err, ERR_LIMIT, "the flags are past the limit of %d KiB",
                       MOST_FLAG_BYTES >> 10);
    *LIST_ADD(posting->arena, &posting->order.flags) =
        (struct front_flag){ span_copy(posting->arena, is_line ? span_without_bom(text) : text).at,
                             is_line };
    return true;
}

static bool add_artifact(struct posting *posting, const char *name, struct err *err)
{
    enum artifact artifact = artifact_named(name);
    if (artifact == ARTIFACTS)
        return err_set(err, ERR_INVALID,
                       "'output' takes object, cubin, ptx, fatbin or sass, not '%s'", name);
    EACH (known, &posting->order.artifacts)
        if (*known == artifact)
            return true;
    *LIST_ADD(posting->arena, &posting->order.artifacts) = artifact;
    return true;
}

static bool add_artifacts(struct posting *posting, const char *list, struct err *err)
{
    ARENA(arena);
    struct strs names = strs_split(&arena, list, ',');
    EACH (name, &names)
        if (!add_artifact(posting, span_copy(&arena, span_trim(span_of(*name))).at, err))
            return false;
    return true;
}

/* Python's form encoders write "True". */
static bool parse_switch(const char *field, const char *text, bool *value, struct err *err)
{
    *value = text_matches(text, STRS("true", "True", "1"));
    return *value || text_matches(text, STRS("false", "False", "0")) ||
           err_set(err, ERR_INVALID, "'%s' takes true or false, not '%s'", field, text);
}

bool posting_parse_wait(const char *text, int *seconds, struct err *err)
{
    char *end;
    long value = strtol(text, &end, 10);
    *seconds = (int)value;
    return (end != text && !*end && value >= 0 && value <= POSTING_LONGEST_WAIT_S) ||
           err_set(err, ERR_INVALID, "'wait' takes 0 to %d seconds, not '%.40s'",
                   POSTING_LONGEST_WAIT_S, text);
}

static bool add_choice(struct posting *posting, const char *field, struct span value,
                       struct err *err)
{
    struct front_order *order = &posting->order;
    if (value.n > LONGEST_CHOICE)
        return err_set(err, ERR_LIMIT, "'%s' is past the limit of %d bytes", field, LONGEST_CHOICE);
    const char *text = span_copy(posting->arena, span_trim(value)).at;
    if (text_is(field, "output"))
        return add_artifacts(posting, text, err);
    if (text_is(field, "wait"))
        return posting_parse_wait(text, &posting->wait_s, err);
    if (text_is(field, "gpu"))
        order->gpu = text;
    else if (text_is(field, "sanitize"))
        order->sanitizer = text;
    else if (text_is(field, "toolkit"))
        posting->toolkit = text;
    else
        return parse_switch(field, text, text_is(field, "smoke") ? &order->smoke : &order->report,
                            err);
    return true;
}

bool posting_add(struct posting *posting, const char *field, const char *file_name,
                 struct span value, struct err *err)
{
    if (text_is(field, "source"))
        return add_source(posting, file_name, value, err);
    if (text_is(field, "file"))
        return file_name ? add_file(posting, file_name, value, err)
                         : err_set(err, ERR_INVALID,
                                   "a 'file' needs a name; with curl, write file=@PATH");
    if (!text_matches(field, STRS("flag", "flags", "output", "report", "smoke", "gpu", "sanitize",
                                  "toolkit", "wait")))
        return err_set(err, ERR_INVALID,
                       "there is no field '%.40s'; /v1/openapi.json lists the fields", field);
    if (value.n && memchr(value.at, '\0', value.n))
        return err_set(err, ERR_INVALID, "'%s' holds a NUL byte; send it as UTF-8", field);
    return text_starts(field, "flag") ? add_flag(posting, value, text_is(field, "flags"), err)
                                      : add_choice(posting, field, value, err);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct posted_file *)a)->name, ((const struct posted_file *)b)->name);
}

bool posting_finish(struct posting *posting, struct err *err)
{
    struct front_order *order = &posting->order;
    if (!order->source)
        return err_set(err, ERR_INVALID, "give a 'source'; with curl, write -F source=@FILE.cu");
    if (!order->smoke && (*order->gpu || *order->sanitizer))
        return err_set(err, ERR_INVALID, "'gpu' and 'sanitize' need 'smoke'");
    if (!order->artifacts.n)
        *LIST_ADD(posting->arena, &order->artifacts) = ARTIFACT_OBJECT;
    /* So that their order in the post does not reach the key. */
    qsort(posting->files.at, posting->files.n, sizeof *posting->files.at, by_name);
    return true;
}
