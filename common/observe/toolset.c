#include "observe/toolset.h"
#include "base/env.h"

/* The headers that cicc's stub file and fatbinary's output bring into the host compile.
 * host_runtime.h has two halves, and is included once for each. */
static const char host_headers[] = "#define __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__\n"
                                   "#include \"crt/host_runtime.h\"\n"
                                   "#include \"crt/host_runtime.h\"\n"
                                   "#include \"fatbinary_section.h\"\n";

static void probe(struct toolset *toolset, const char *const *arguments)
{
    CAPTURE(capture);
    struct err err;
    struct strs argv = { 0 };
    struct facts *facts = &toolset->facts;
    struct observation observation = { facts, toolset->scratch, toolset->since_ns, false };
    strs_add(facts->arena, &argv, toolset->program);
    strs_add_all(facts->arena, &argv, toolset->host_flags.at);
    strs_add_all(facts->arena, &argv, arguments);
    /* Compilers check it, and the caller's directory is no part of the tool. */
    struct strs env = env_copy(facts->arena, toolset->env);
    env_set(facts->arena, &env, "PWD", NULL);
    if (!observe(&observation, (struct proc){ .argv = argv.at, .env = env.at }, &capture, &err))
        facts_doubt(facts, "%s", err.text);
    else if (observation.ran_others)
        facts_doubt(facts, "%s is a script, or starts a program that is no compiler",
                    toolset->program);
    else if (capture.status && toolset->host_flags.n)
        facts_doubt(facts, "%s cannot compile an empty file with these flags", toolset->program);
}

static void probe_host(struct toolset *toolset)
{
    struct arena *arena = toolset->facts.arena;
    struct err err;
    const char *dir = dir_make_unique(arena, toolset->scratch, "probe", &err);
    const char *headers = path_join(arena, dir ?: "", "headers.cpp");
    const char *empty = path_join(arena, dir ?: "", "empty.cpp");
    const char *output = path_join(arena, dir ?: "", "output");
    if (!dir || !file_replace(headers, span_of(host_headers), 0600, &err) ||
        !file_replace(empty, span_of(""), 0600, &err)) {
        facts_doubt(&toolset->facts, "%s", err.text);
        return;
    }
    probe(toolset, STRS("-w", "-c", empty, "-o", output));
    probe(toolset, STRS("-w", "-E", headers, "-o", output));
    dir_remove(dir);
}

static struct digest key_of(const struct toolset *toolset)
{
    BUF(bytes);
    put_text(&bytes, host_headers);
    put_text(&bytes, toolset->program);
    put_texts(&bytes, &toolset->host_flags);
    put_texts(&bytes, &toolset->facts.site->bases);
    put_text(&bytes, env_get(toolset->env, "LD_LIBRARY_PATH"));
    put_text(&bytes, env_get(toolset->env, "LD_PRELOAD"));
    return digest_of(buf_span(&bytes));
}

static bool recall(struct facts *facts, const struct store *cache, const struct digest *key)
{
    struct facts remembered = *facts;
    struct span stored;
    if (!store_get(cache, "toolsets", key, facts->arena, &stored) ||
        facts_check(stored, facts->site, facts->arena, &remembered))
        return false;
    *facts = remembered;
    return true;
}

void toolset_learn(struct toolset *toolset, const struct store *cache)
{
    BUF(encoded);
    struct facts *facts = &toolset->facts;
    struct digest key = key_of(toolset);
    if (recall(facts, cache, &key))
        return;
    FD(claim, store_claim(cache, &key));
    if (recall(facts, cache, &key))
        return;
    if (toolset->host_flags.n)
        probe_host(toolset);
    else
        probe(toolset, STRS("--version"));
    /* Also sorts the facts, so that they come in one order from the cache and from a probe. */
    facts_encode(facts, &encoded);
    if (!facts->doubt)
        store_set(cache, "toolsets", &key, buf_span(&encoded));
}

bool toolset_has(const struct toolset *toolset, const char *name_prefix)
{
    EACH (fact, &toolset->facts.list)
        if (fact->kind == FACT_CODE && text_starts(path_base(fact->subject), name_prefix))
            return true;
    return false;
}
