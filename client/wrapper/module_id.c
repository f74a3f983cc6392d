#include "wrapper/module_id.h"
#include "base/env.h"
#include "wrapper/kept_passes.h"

#define MODULE_IDS "module-ids"

static struct digest key_of(const struct call *call, const struct step *cicc)
{
    BUF(bytes);
    put_text(&bytes, call->site.dir);
    put_text(&bytes, call->args.output);
    put_texts(&bytes, &cicc->words);
    return digest_of(buf_span(&bytes));
}

struct digest module_id_recall(const struct call *call, const struct step *cicc)
{
    struct digest key = key_of(call, cicc);
    struct wire in = { 0 };
    store_get(&call->cache, MODULE_IDS, &key, call->arena, &in.rest);
    struct digest id = get_digest(&in);
    return !in.bad && store_has(&call->cache, &id) ? id : (struct digest){ 0 };
}

static bool was_guessed(const struct execution *execution, size_t index, const struct digest *id)
{
    const struct node *node = &execution->lowering.graph.nodes.at[index];
    if (!node->shortcut.exists)
        return false;
    const struct node_outcome *guess = &execution->outcome.at[node->shortcut.node];
    return guess->fate != NODE_SKIPPED &&
           digest_equal(&guess->result.outputs.at[guess->result.outputs.n - 1], id);
}

void module_ids_remember(const struct call *call, const struct execution *execution)
{
    /* Each round of a posted compile must make the graph that the last one asked about. */
    if (env_value(KEPT_PASSES_VARIABLE))
        return;
    for (size_t i = 0; i < execution->outcome.n; i++) {
        const struct step *step = execution->lowering.steps.at[i];
        const struct file_use *use = file_uses_find(&step->inputs, ROLE_MODULE_ID);
        const struct node_outcome *node = &execution->outcome.at[i];
        if (!use || execution->lowering.graph.nodes.at[i].is_guess || node->fate == NODE_SKIPPED ||
            !result_ok(&node->result))
            continue;
        struct digest id = execution_product(execution, use->file), key = key_of(call, step);
        if (!was_guessed(execution, i, &id))
            store_set(&call->cache, MODULE_IDS, &key, digest_span(&id));
    }
}
