#include "graph/stage.h"
#include "base/env.h"

enum { MOST_FILES = 512 };
/* Part of every key. Change it when a filter or the sandbox changes what a stage gives. */
#define KEY_VERSION "stage 2"

const char *tool_name(enum tool tool)
{
    static const char *const names[TOOLS] = { "preprocess", "cudafe++", "cicc",     "ptxas",
                                              "fatbinary",  "host",     "assemble", "smoke",
                                              "run",        "front" };
    return names[tool];
}

bool stage_uses_gpu(const struct stage *stage)
{
    return stage->tool == TOOL_SMOKE || stage->tool == TOOL_RUN;
}

static void put_files(struct buf *out, const struct stage_files *files, bool with_ids)
{
    put_number(out, files->n);
    EACH (file, files) {
        put_text(out, file->path);
        put_number(out, file->filter);
        if (with_ids)
            put_digest(out, &file->id);
    }
}

static void get_files(struct wire *in, struct arena *arena, struct stage_files *files,
                      bool with_ids)
{
    for (size_t n = get_count(in, MOST_FILES); n && !in->bad; n--) {
        struct stage_file *file = LIST_ADD(arena, files);
        file->path = get_text(in);
        file->filter = get_below(in, FILTERS);
        if (with_ids)
            file->id = get_digest(in);
    }
}

void stage_encode(const struct stage *stage, struct buf *out)
{
    put_number(out, stage->tool);
    put_text(out, stage->processor);
    put_text(out, stage->dir);
    put_texts(out, &stage->argv);
    put_texts(out, &stage->env);
    for (size_t i = 0; i < STAGE_TREES; i++)
        put_digest(out, &stage->trees[i]);
    put_files(out, &stage->inputs, true);
    put_files(out, &stage->outputs, false);
    put_number(out, stage->terminal);
    put_texts(out, &stage->display_env);
    put_text(out, stage->gpu.name);
    put_text(out, stage->gpu.sanitizer);
    put_number(out, stage->gpu.seconds);
}

void stage_decode(struct wire *in, struct arena *arena, struct stage *stage)
{
    *stage = (struct stage){ .tool = get_below(in, TOOLS) };
    stage->processor = get_text(in);
    stage->dir = get_text(in);
    stage->argv = get_texts(in, arena);
    stage->env = get_texts(in, arena);
    for (size_t i = 0; i < STAGE_TREES; i++)
        stage->trees[i] = get_digest(in);
    get_files(in, arena, &stage->inputs, true);
    get_files(in, arena, &stage->outputs, false);
    stage->terminal = get_below(in, 2);
    stage->display_env = get_texts(in, arena);
    stage->gpu.name = get_text(in);
    stage->gpu.sanitizer = get_text(in);
    stage->gpu.seconds = get_number(in);
    in->bad |= stage_uses_gpu(stage) != (*stage->gpu.name != '\0');
    in->bad |= !stage->argv.n || stage->dir[0] != '/';
}

static struct digest key_of(const struct stage *stage, const char *kind)
{
    BUF(bytes);
    put_text(&bytes, KEY_VERSION);
    put_text(&bytes, kind);
    stage_encode(stage, &bytes);
    return digest_of(buf_span(&bytes));
}

struct digest stage_key(const struct stage *stage)
{
    return key_of(stage, "whole");
}

static void list_once(struct arena *arena, struct digests *ids, const struct digest *id)
{
    if (digest_is_set(id) && !digests_has(ids, id))
        *LIST_ADD(arena, ids) = *id;
}

void stage_list_blobs(const struct stage *stage, struct arena *arena, struct digests *ids)
{
    for (size_t i = 0; i < STAGE_TREES; i++)
        list_once(arena, ids, &stage->trees[i]);
    EACH (input, &stage->inputs)
        list_once(arena, ids, &input->id);
}

bool stage_read_trees(const struct stage *stage, const struct store *store, struct arena *arena,
                      struct tree *all, struct err *err)
{
    for (const struct digest *id = stage->trees; id < stage->trees + STAGE_TREES; id++) {
        VIEW(blob);
        if (digest_is_set(id) && (!store_view(store, id, &blob, err) ||
                                  !tree_decode(span_copy(arena, blob.bytes), arena, all, err)))
            return false;
    }
    return true;
}

static struct digest silent_key(const struct stage *stage)
{
    struct stage plain = *stage;
    plain.terminal = false;
    plain.display_env = (struct strs){ 0 };
    plain.trees[TREE_QUOTED] = (struct digest){ 0 };
    return key_of(&plain, "silent");
}

bool result_ok(const struct result *result)
{
    return result->status == 0 && !result->needs_client;
}

void result_encode(const struct result *result, struct buf *out)
{
    put_number(out, (uint64_t)result->status);
    put_number(out, result->needs_client);
    put_bytes(out, result->out);
    put_bytes(out, result->errors);
    put_digests(out, &result->outputs);
    put_number(out, result->ms);
    put_number(out, result->peak_memory);
    put_text(out, result->worker);
}

void result_decode(struct wire *in, struct arena *arena, struct result *result)
{
    result->status = (int)get_below(in, 256);
    result->needs_client = get_below(in, 2);
    result->out = get_bytes(in);
    result->errors = get_bytes(in);
    result->outputs = get_digests(in, arena);
    result->ms = get_number(in);
    result->peak_memory = get_number(in);
    result->worker = get_text(in);
}

/* Whoever sends a stage chooses what the silent key leaves out, so that must be harmless: a quoted
 * file could stand in for a library, and a variable could load one. */
static bool may_serve_any_display(const struct stage *stage, const struct result *result)
{
    ARENA(arena);
    EACH (entry, &stage->display_env)
        if (!text_matches(env_name(&arena, *entry), STRS(COLOUR_VARIABLES, TERMINAL_VARIABLES)))
            return false;
    return !result->out.n && !result->errors.n && !digest_is_set(&stage->trees[TREE_QUOTED]);
}

void result_save(const struct store *store, const struct stage *stage, const struct result *result)
{
    if (!result_ok(result) || stage_uses_gpu(stage))
        return;
    BUF(bytes);
    struct digest key = may_serve_any_display(stage, result) ? silent_key(stage) : stage_key(stage);
    result_encode(result, &bytes);
    store_set(store, "results", &key, buf_span(&bytes));
}

bool result_find(const struct store *store, const struct stage *stage, struct arena *arena,
                 struct result *result)
{
    struct digest silent = silent_key(stage), whole = stage_key(stage);
    struct wire in = { 0 };
    if (!store_get(store, "results", &silent, arena, &in.rest) &&
        !store_get(store, "results", &whole, arena, &in.rest))
        return false;
    result_decode(&in, arena, result);
    EACH (id, &result->outputs)
        if (digest_is_set(id) && !store_has(store, id))
            return false;
    return !in.bad && result->outputs.n == stage->outputs.n;
}
