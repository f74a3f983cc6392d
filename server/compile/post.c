#include "compile/post.h"
#include "base/clock.h"
#include "compile/rounds.h"
#include "dashboard/history.h"
#include "job.h"

#define VERDICTS "verdicts"
enum { MOST_VERDICT_BYTES = 64 << 20 };

void post_encode(const struct post *post, struct buf *out)
{
    put_text(out, post->id);
    put_text(out, post->label);
    put_text(out, post->toolkit);
    put_digest(out, &post->order);
    put_digest(out, &post->files);
    put_number(out, (uint64_t)post->began_ms);
    put_number(out, post->needs_gpu);
    put_number(out, post->has_ended);
    put_err(out, &post->fault);
    put_digest(out, &post->verdict);
    put_number(out, post->ms);
    for (enum tool tool = 0; tool < TOOLS; tool++)
        put_number(out, post->stages_run[tool]);
}

static bool set_toolkit(struct post *post, const char *toolkit)
{
    return toolkit && snprintf(post->toolkit, sizeof post->toolkit, "%s", toolkit) > 0;
}

bool post_decode(struct span bytes, struct post *post)
{
    struct wire in = { bytes, false };
    *post = (struct post){ .id = get_text(&in) };
    post->label = get_text(&in);
    set_toolkit(post, get_text(&in));
    post->order = get_digest(&in);
    post->files = get_digest(&in);
    post->began_ms = (int64_t)get_below(&in, INT64_MAX);
    post->needs_gpu = get_below(&in, 2);
    post->has_ended = get_below(&in, 2);
    get_err(&in, &post->fault);
    post->verdict = get_digest(&in);
    post->ms = get_number(&in);
    for (enum tool tool = 0; tool < TOOLS && in.rest.n; tool++)
        post->stages_run[tool] = get_number(&in);
    return !in.bad;
}

int64_t post_age_ms(const struct post *post)
{
    /* It may have begun by another server's clock. */
    int64_t ms = post->has_ended ? (int64_t)post->ms : clock_wall_ms() - post->began_ms;
    return ms > 0 ? ms : 0;
}

bool post_read_verdict(const struct store *store, const struct digest *id, struct arena *arena,
                       struct front_verdict *verdict, struct err *err)
{
    VIEW(blob);
    if (!store_view(store, id, &blob, err))
        return false;
    if (blob.bytes.n > MOST_VERDICT_BYTES)
        return err_set(err, ERR_LIMIT, "the messages and reports are past the limit of %d MiB",
                       MOST_VERDICT_BYTES >> 20);
    if (!front_verdict_decode(span_copy(arena, blob.bytes), arena, verdict, err))
        return false;
    EACH (output, &verdict->outputs)
        if (!store_has(store, &output->id))
            return err_set(err, ERR_MISSING, "an output has left the cache");
    return true;
}

static struct stage first_stage(const struct post *post, struct arena *arena)
{
    return front_stage(
        &(struct front_inputs){ post->toolkit, NULL, post->order, .files = post->files }, arena);
}

/* The first stage states all that the verdict follows from, so one look-up stands for all rounds.
 * A verdict does not say which workers had a part in it, so distrusting any one voids them all. */
static struct digest key_of(const struct post *post, const struct server *server)
{
    ARENA(arena);
    BUF(bytes);
    struct stage stage = first_stage(post, &arena);
    struct digest key = stage_key(&stage);
    put_digest(&bytes, &key);
    put_number(&bytes, tokens_count_distrusted(server->tokens, NULL));
    return digest_of(buf_span(&bytes));
}

static bool recall(struct post *post, struct request *request, const struct store *store)
{
    ARENA(arena);
    struct digest key = key_of(post, request->context);
    struct wire in = { 0 };
    struct front_verdict verdict;
    struct err ignored;
    if (!store_get(store, VERDICTS, &key, &arena, &in.rest))
        return false;
    post->verdict = get_digest(&in);
    if (!post_read_verdict(store, &post->verdict, &arena, &verdict, &ignored))
        return false;
    struct graph graph = { post->label, { 0 } };
    struct outcome outcome = { 0 };
    LIST_ADD(&arena, &graph.nodes)->stage = first_stage(post, &arena);
    *LIST_ADD(&arena, &outcome) =
        (struct node_outcome){ NODE_REUSED, .result.errors = verdict.diagnostics };
    post->ms = (uint64_t)post_age_ms(post);
    history_add(request->context, &(struct ended_job){ post->id, &request->token, &graph, &outcome,
                                                       NULL, (int64_t)post->ms });
    return post->has_ended = true;
}

static bool wants(const struct front_order *order, enum artifact wanted)
{
    EACH (artifact, &order->artifacts)
        if (*artifact == wanted)
            return true;
    return false;
}

/* Other orders leave the GPUs out, so that their keys outlast a change of the farm. */
static bool add_gpus(struct front_order *order, const struct fleet *fleet,
                     const struct token *token, struct err *err)
{
    EACH (flag, &order->flags)
        if (strstr(flag->text, "native"))
            order->gpus = fleet->gpus;
    if (!order->smoke)
        return true;
    order->gpus = fleet->gpus;
    return job_may_use_gpus(token, err) &&
           (fleet->gpus.n || err_set(err, ERR_NO_WORKER, "no worker of the farm has a GPU"));
}

static struct tree tree_of(const struct posting *posting)
{
    struct tree tree = { 0 };
    EACH (file, &posting->files)
        *LIST_ADD(posting->arena, &tree) =
            (struct tree_entry){ ENTRY_FILE, path_join(posting->arena, FRONT_DIR, file->name),
                                 .id = digest_of(file->bytes) };
    return tree;
}

bool post_begin(struct post *post, struct posting *posting, struct request *request,
                struct err *err)
{
    BUF(order);
    BUF(files);
    struct arena *arena = &request->arena;
    struct store store = api_team_store(request, request->token.team);
    struct fleet fleet = fleet_survey(request->context, request->token.team, arena);
    struct tree tree = tree_of(posting);
    struct digest id;
    if (!add_gpus(&posting->order, &fleet, &request->token, err))
        return false;
    front_order_encode(&posting->order, &order);
    tree_encode(&tree, &files);
    *post = (struct post){ arena_copy(arena, join_new_secret().text, POST_ID_LETTERS),
                           posting->order.source,
                           .order = digest_of(buf_span(&order)),
                           .files = digest_of(buf_span(&files)),
                           .began_ms = clock_wall_ms(),
                           .needs_gpu = posting->order.smoke };
    if (!set_toolkit(post,
                     fleet_choose(&fleet, posting->toolkit, wants(&posting->order, ARTIFACT_SASS),
                                  &post->files, arena, err)))
        return false;
    if (recall(post, request, &store))
        return true;
    EACH (file, &posting->files)
        if (!store_put(&store, file->bytes, &id, err))
            return false;
    return store_put(&store, buf_span(&order), &id, err) &&
           store_put(&store, buf_span(&files), &id, err);
}

/* The page shows a post as one graph, with the messages and the status of its verdict. */
static void join_parts(const struct rounds *rounds, int64_t began_ms, struct graph *graph,
                       struct outcome *outcome)
{
    struct arena *arena = rounds->job.arena;
    EACH (part, &rounds->job.parts)
        for (size_t i = 0; i < (*part)->graph.nodes.n; i++) {
            struct node_outcome node = runner_outcome((*part)->runner)->at[i];
            uint64_t offset = (uint64_t)((*part)->began_ms - began_ms);
            node.times = (struct node_times){ node.times.asked + offset, node.times.taken + offset,
                                              node.times.ended + offset };
            node.result.out = (struct span){ 0 };
            node.result.errors = outcome->n ? node.result.out : rounds->verdict.diagnostics;
            node.result.needs_client = false;
            /* A stage that missed a file has failed, but the front stage has then done its work. */
            if ((*part)->graph.nodes.at[i].stage.tool == TOOL_FRONT || !rounds->verdict.status)
                node.result.status = 0;
            *LIST_ADD(arena, &graph->nodes) = (*part)->graph.nodes.at[i];
            *LIST_ADD(arena, outcome) = node;
        }
    if (outcome->n)
        outcome->at[outcome->n - 1].result.status =
            rounds->verdict.status ?: rounds->verdict.tests_failed;
}

static void end(struct post *post, const struct rounds *rounds, const struct digest *key,
                int64_t began_ms)
{
    const struct job *job = &rounds->job;
    struct graph graph = { post->label, { 0 } };
    struct outcome outcome = { 0 };
    struct store store = job_store(job);
    join_parts(rounds, began_ms, &graph, &outcome);
    for (size_t i = 0; i < outcome.n; i++)
        post->stages_run[graph.nodes.at[i].stage.tool] += outcome.at[i].fate == NODE_RAN;
    post->ms = (uint64_t)post_age_ms(post);
    post->has_ended = true;
    post->verdict = rounds->verdict_id;
    if (!post->fault.code && !rounds->holds_once)
        store_set(&store, VERDICTS, key, digest_span(&post->verdict));
    history_add(job->server, &(struct ended_job){ post->id, job->token, &graph, &outcome,
                                                  post->fault.code ? &post->fault : NULL,
                                                  clock_ms() - began_ms });
}

/* As when workers are replaced, and the new ones have the same release under another id. */
static bool replace_lost_toolkit(struct post *post, const struct post_owner *owner)
{
    ARENA(arena);
    struct err ignored;
    struct fleet fleet = fleet_survey(owner->server, owner->token->team, &arena);
    return !strs_has(&fleet.toolkits, post->toolkit) &&
           set_toolkit(post, fleet_choose(&fleet, fleet_version(&arena, post->toolkit),
                                          text_ends(post->toolkit, TOOLKIT_SASS), &post->files,
                                          &arena, &ignored));
}

static bool is_worth_another_try(struct post *post, struct rounds *rounds)
{
    const struct post_owner *owner = rounds->owner;
    struct err *fault = &post->fault;
    if ((fault->code == ERR_NO_WORKER || fault->code == ERR_MISSING) &&
        replace_lost_toolkit(post, owner))
        return true;
    /* A front stage's result may have outlived its blobs, which only running it brings back. */
    if (fault->code == ERR_MISSING && !rounds->salt)
        return (rounds->salt = post->id);
    if (fault->code == ERR_MISSING)
        return err_set(fault, ERR_FAULT,
                       "the farm keeps losing the compile's files; is its cache too small?");
    return owner->is_patient && (fault->code == ERR_BUSY || fault->code == ERR_UNREACHABLE) &&
           owner->wait(owner->context, owner->wake, fault);
}

void post_run(struct post *post, const struct post_owner *owner)
{
    ARENA(arena);
    int64_t began_ms = clock_ms();
    struct digest key;
    struct rounds rounds = { .salt = NULL };
    bool ok;
    do {
        arena_release(&arena);
        key = key_of(post, owner->server);
        rounds = (struct rounds){ { &arena, owner->server, owner->token, post->id, owner->wake },
                                  post,
                                  owner,
                                  .salt = rounds.salt };
        ok = rounds_run(&rounds, &post->fault);
    } while (!ok && is_worth_another_try(post, &rounds));
    if (ok)
        post->fault = (struct err){ 0 };
    end(post, &rounds, &key, began_ms);
}
