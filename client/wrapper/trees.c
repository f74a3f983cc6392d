#include "wrapper/trees.h"
#include "base/env.h"
#include <stdlib.h>

static void add(struct tree_builder *builder, struct tree_entry entry)
{
    entry.path = call_share(builder->call, entry.path);
    if (map_mark(builder->call->arena, &builder->added, span_of(entry.path)))
        *LIST_ADD(builder->call->arena, &builder->tree) = entry;
}

/* Other directories follow from their files, and naming them would name the checkout's parents. */
static void add_detour(void *context, const char *path, const char *target)
{
    struct tree_builder *builder = context;
    add(builder, target ? (struct tree_entry){ ENTRY_LINK, path,
                                               .target = call_share(builder->call, target) }
                        : (struct tree_entry){ ENTRY_DIR, .path = path });
}

static const char *own_path(const struct tree_builder *builder, const char *path)
{
    const struct call *call = builder->call;
    if (call->site.bases.n && path_is_within(path, SITE_SHARED_BASE))
        return arena_printf(call->arena, "%s%s", call->site.bases.at[0],
                            path + strlen(SITE_SHARED_BASE));
    return path;
}

static void add_at(struct tree_builder *builder, const char *path, struct tree_entry entry)
{
    struct call *call = builder->call;
    builder->resolver =
        (struct resolver){ call->arena, add_detour, builder, builder->resolver.known };
    entry.path = resolver_follow(&builder->resolver,
                                 path_join(call->arena, call->site.dir, own_path(builder, path)));
    if (!entry.path)
        return;
    if (tree_entry_has_blob(&entry))
        call_offer_file(call, &entry.id, entry.path);
    add(builder, entry);
}

static bool is_file(struct tree_builder *builder, const char *path, struct stat *status)
{
    return facts_learn_presence(&builder->call->facts, path) == FACT_PRESENT &&
           stat(path, status) == 0 && S_ISREG(status->st_mode);
}

static bool add_file(struct tree_builder *builder, const char *path, enum entry_kind kind)
{
    struct call *call = builder->call;
    struct tree_entry entry = { .kind = kind };
    struct stat status;
    path = own_path(builder, path);
    if (!is_file(builder, path, &status) || !site_digest(&call->site, path, &status, &entry.id))
        return false;
    facts_learn_contents(&call->facts, FACT_FILE, path, 0, call->since_ns);
    add_at(builder, path, entry);
    return true;
}

void tree_add_contents(struct tree_builder *builder, const char *path)
{
    add_file(builder, path, ENTRY_FILE);
}

void tree_add_code(struct tree_builder *builder, const char *path)
{
    add_file(builder, path, ENTRY_CODE);
}

void tree_add_placeholder(struct tree_builder *builder, const char *path)
{
    struct call *call = builder->call;
    bool has_time = !call->site.bases.n;
    struct stat status;
    path = own_path(builder, path);
    if (!is_file(builder, path, &status))
        return;
    if (has_time)
        facts_learn(&call->facts, FACT_MODIFIED, path);
    /* This also raises a doubt if the file changes between these looks at it. */
    facts_learn_contents(&call->facts, FACT_FILE, path, 0, call->since_ns);
    add_at(builder, path,
           (struct tree_entry){
               ENTRY_PLACEHOLDER, .size = (uint64_t)status.st_size,
               .modified_s = has_time && status.st_mtime > 0 ? (uint64_t)status.st_mtime : 0 });
}

void tree_add_dir(struct tree_builder *builder, const char *path)
{
    add_at(builder, path, (struct tree_entry){ .kind = ENTRY_DIR });
}

void tree_add_invention(struct tree_builder *builder, const char *path, uint64_t modified_s)
{
    add_at(builder, path, (struct tree_entry){ ENTRY_PLACEHOLDER, .modified_s = modified_s });
}

static void add_to_list(struct tree_builder *builder, struct strs *env, const char *name,
                        const char *file)
{
    struct arena *arena = builder->call->arena;
    const char *dir = call_share(builder->call, path_dir(arena, file));
    struct strs dirs = strs_split(arena, env_get(env, name) ?: "", ':');
    if (!strs_has(&dirs, dir))
        env_prepend(arena, env, name, dir);
}

void tree_add_library(struct tree_builder *builder, const char *path, struct strs *env)
{
    if (add_file(builder, path, ENTRY_CODE))
        add_to_list(builder, env, "LD_LIBRARY_PATH", path);
}

static void add_fact(struct tree_builder *builder, const struct toolset *toolset,
                     const struct fact *fact, struct strs *env)
{
    struct arena *arena = builder->call->arena;
    const char *value = NULL;
    if (fact->kind == FACT_FILE || fact->kind == FACT_CODE)
        add_at(builder, fact->subject,
               (struct tree_entry){ fact->kind == FACT_FILE ? ENTRY_FILE : ENTRY_CODE,
                                    .id = fact->value });
    /* The sandbox has no loader cache, and no /proc for $ORIGIN. */
    if (fact->kind == FACT_CODE && strstr(path_base(fact->subject), ".so"))
        add_to_list(builder, env, "LD_LIBRARY_PATH", fact->subject);
    if (fact->kind == FACT_DIR || fact->kind == FACT_LISTING)
        tree_add_dir(builder, fact->subject);
    if (fact->kind == FACT_SEARCH && (value = path_which(arena, fact->subject, getenv("PATH"))))
        add_to_list(builder, env, "PATH", value);
    if (fact->kind == FACT_VARIABLE && (value = env_get(toolset->env, fact->subject)))
        env_set(arena, env, fact->subject, call_share(builder->call, value));
}

void tree_add_toolset(struct tree_builder *builder, const struct toolset *toolset, struct strs *env)
{
    EACH (fact, &toolset->facts.list)
        add_fact(builder, toolset, fact, env);
    /* Last, so that a file that was only looked at does not hide itself under another name. */
    EACH (fact, &toolset->facts.list)
        if (fact->kind == FACT_PRESENT)
            tree_add_invention(builder, fact->subject, 0);
}

bool tree_finish(struct tree_builder *builder, struct digest *id, struct err *err)
{
    BUF(bytes);
    *id = (struct digest){ 0 };
    tree_encode(&builder->tree, &bytes);
    return !builder->tree.n || store_put(&builder->call->cache, buf_span(&bytes), id, err);
}
