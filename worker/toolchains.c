#include "toolchains.h"
#include "base/clock.h"
#include "base/env.h"
#include "cuda_path.h"
#include "net/log.h"
#include "observe/toolset.h"
#include <stdlib.h>

struct search {
    struct toolchains *found;
    struct toolset blank;
    const struct store *store;
    struct strs bin_dirs;
    struct digests latest; /* the files of the toolchain that is being added */
};

bool toolchains_supply(const struct toolchains *toolchains, const struct digest *id,
                       const struct store *store)
{
    VIEW(file);
    struct err ignored;
    const char *path = map_get(&toolchains->paths, digest_span(id));
    return path && view_open(&file, path, &ignored) &&
           store_put_as(store, id, file.bytes, &ignored);
}

static void add_file(struct search *search, const char *path, const struct digest *id)
{
    struct arena *arena = search->blank.facts.arena;
    struct toolchains *found = search->found;
    *LIST_ADD(arena, &search->latest) = *id;
    if (digests_has(&found->ids, id))
        return;
    *LIST_ADD(arena, &found->ids) = *id;
    map_put(arena, &found->paths, span_copy(arena, digest_span(id)), path);
    if (!store_has(search->store, id))
        toolchains_supply(found, id, search->store);
}

static void add_tool(struct search *search, const char *program, const char *const *host_flags)
{
    struct toolset toolset = search->blank;
    struct arena *arena = toolset.facts.arena;
    toolset.program = program;
    strs_add_all(arena, &toolset.host_flags, host_flags);
    if (!path_is_program(program))
        return;
    toolset_learn(&toolset, search->store);
    EACH (fact, &toolset.facts.list)
        if (fact->kind == FACT_CODE || fact->kind == FACT_FILE)
            add_file(search, fact->subject, &fact->value);
}

static void add_data(struct search *search, const char *path)
{
    struct stat status;
    struct digest id;
    if (stat(path, &status) == 0 && site_digest(search->blank.facts.site, path, &status, &id))
        add_file(search, path, &id);
}

/* The first line of --version that holds `marker`. */
static const char *add_name(struct search *search, const char *program, const char *marker)
{
    CAPTURE(capture);
    struct arena *arena = search->blank.facts.arena;
    struct err ignored;
    proc_capture(&(struct proc){ .argv = STRS(program, "--version") }, &capture, &ignored);
    for (struct span rest = buf_span(&capture.out), line; span_next_line(&rest, &line);)
        if (span_contains(line, marker)) {
            strs_add(arena, &search->found->names, span_copy(arena, span_trim(line)).at);
            return search->found->names.at[search->found->names.n - 1];
        }
    return NULL;
}

static void add_toolkit(struct search *search, const struct toolkit_parts *parts)
{
    struct arena *arena = search->blank.facts.arena;
    struct toolkit toolkit = { 0 };
    struct err err;
    if (!toolkit_describe(&toolkit, parts, search->blank.facts.site, arena, &err)) {
        LOG("no-posts", "toolkit", parts->bin, "why", err.text);
        return;
    }
    *LIST_ADD(arena, &search->found->toolkits) = toolkit;
    strs_add(arena, &search->found->traits, toolkit.trait);
}

static void add_toolchain(struct search *search, const char *program)
{
    struct arena *arena = search->blank.facts.arena;
    if (!text_is(path_base(program), "nvcc")) {
        add_tool(search, program, STRS("-x", "c++"));
        add_name(search, program, " ");
        return;
    }
    const char *bin = toolkit_bin_dir(arena, program),
               *gcc = path_which(arena, "gcc", getenv("PATH"));
    if (strs_has(&search->bin_dirs, bin))
        return;
    strs_add(arena, &search->bin_dirs, bin);
    search->latest = (struct digests){ 0 };
    for (const char *const *tool = STRS("cudafe++", "ptxas", "fatbinary", "../nvvm/bin/cicc");
         *tool; tool++)
        add_tool(search, path_join(arena, bin, *tool), NULL);
    add_data(search, path_join(arena, bin, "../nvvm/libdevice/libdevice.10.bc"));
    /* For the toolkit's headers that every host compile reads. */
    add_tool(search, gcc ?: "", STRS("-x", "c++", "-I", path_join(arena, bin, "../include")));
    add_toolkit(search, &(struct toolkit_parts){ bin, gcc, add_name(search, program, "release"),
                                                 search->latest });
}

bool toolchains_find(struct toolchains *toolchains, struct arena *arena,
                     const struct strs *programs, const char *scratch, const struct store *store,
                     struct err *err)
{
    VIEW(remembered);
    struct site site;
    struct strs env = env_current(arena), all = env_copy(arena, programs);
    site_init(&site, arena, scratch, NULL);
    FD(memo, site.memo);
    struct search search = { toolchains,
                             { .env = &env,
                               .scratch = scratch,
                               .since_ns = clock_next_file_tick(),
                               .facts = { arena, &site } },
                             store };
    EACH (program, programs)
        if (!path_is_program(*program))
            return err_set(err, ERR_NOT_FOUND, "--toolchain '%s' is not a program", *program);
    for (const char *const *name = STRS("nvcc", "gcc"); *name; name++) {
        const char *program = cuda_path_find(arena, *name);
        if (program && !strs_has(&all, program))
            strs_add(arena, &all, program);
    }
    EACH (program, &all)
        add_toolchain(&search, *program);
    if (view_fd(&remembered, memo))
        toolchains->memo = span_copy(arena, remembered.bytes);
    return true;
}
