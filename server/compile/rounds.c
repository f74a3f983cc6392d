#include "compile/rounds.h"

/* A smoke test that faults, or runs under a sanitizer, takes a round of its own. */
enum { MOST_ROUNDS = 256, MOST_QUESTION_BYTES = 64 << 20 };

static bool add_part(struct rounds *rounds, struct part *part, struct err *err)
{
    if (rounds->job.node_count + part->graph.nodes.n > GRAPH_MOST_NODES)
        return err_set(err, ERR_LIMIT, "the compile is past the limit of %d stages",
                       GRAPH_MOST_NODES);
    return job_add(&rounds->job, part, err);
}

static bool finish_parts(struct rounds *rounds, struct err *err)
{
    while (job_advance(&rounds->job, err)) {
        if (job_done(&rounds->job))
            return true;
        if (!rounds->owner->wait(rounds->owner->context, rounds->job.wake, err))
            break;
    }
    return false;
}

static bool take_verdict(struct rounds *rounds, const struct result *result, struct err *err)
{
    struct store store = job_store(&rounds->job);
    struct span said = span_trim(result->errors);
    if (result->status && result->status != FRONT_ONLY_ONCE)
        return err_set(err, ERR_FAULT, "the front stage ended with status %d: %.*s", result->status,
                       said.n > 400 ? 400 : (int)said.n, said.at);
    rounds->holds_once |= result->status;
    rounds->verdict_id = result->outputs.at[FRONT_OUTPUT_VERDICT];
    return post_read_verdict(&store, &rounds->verdict_id, rounds->job.arena, &rounds->verdict, err);
}

static bool run_front(struct rounds *rounds, struct err *err)
{
    BUF(files);
    struct arena *arena = rounds->job.arena;
    struct store store = job_store(&rounds->job);
    struct part *part = NEW(arena, struct part, 1);
    struct front_inputs inputs = { rounds->post->toolkit, rounds->salt, rounds->post->order,
                                   .kept = rounds->verdict.kept };
    tree_encode(&rounds->files, &files);
    if (!store_put(&store, buf_span(&files), &inputs.files, err))
        return false;
    LIST_ADD(arena, &part->graph.nodes)->stage = front_stage(&inputs, arena);
    return add_part(rounds, part, err) && finish_parts(rounds, err) &&
           take_verdict(rounds, &runner_outcome(part->runner)->at[0].result, err);
}

/* Without who ran a stage and when, equal questions have equal answers, and the next round is a
 * cache hit too. */
static struct outcome bare_outcome(struct rounds *rounds, const struct part *part)
{
    struct outcome bare = { 0 };
    bool has_failed = false;
    for (size_t i = 0; i < part->graph.nodes.n; i++) {
        const struct node *node = &part->graph.nodes.at[i];
        struct node_outcome *own = LIST_ADD(rounds->job.arena, &bare);
        if (node->is_guess || has_failed)
            continue;
        *own = (struct node_outcome){ NODE_REUSED,
                                      .result = runner_outcome(part->runner)->at[i].result };
        own->result.ms = own->result.peak_memory = 0;
        own->result.worker = NULL;
        has_failed = !result_ok(&own->result);
        rounds->holds_once |= own->result.status || stage_uses_gpu(&node->stage);
    }
    return bare;
}

static void give(struct rounds *rounds, const struct digest *name, const struct digest *id)
{
    struct arena *arena = rounds->job.arena;
    *LIST_ADD(arena, &rounds->files) = (struct tree_entry){
        ENTRY_FILE, arena_printf(arena, FRONT_GIVEN "/%s", digest_hex(name).text), .id = *id
    };
}

static bool give_answer(struct rounds *rounds, struct span question, const struct part *part,
                        struct err *err)
{
    BUF(answer);
    struct store store = job_store(&rounds->job);
    struct outcome outcome = bare_outcome(rounds, part);
    struct digests wanted = part_wanted(part, &outcome), written = { 0 };
    struct digest name = digest_of(question), id;
    EACH (blob, &wanted)
        if (digest_is_set(blob)) {
            *LIST_ADD(rounds->job.arena, &written) = *blob;
            give(rounds, blob, blob);
        }
    put_digests(&answer, &written);
    outcome_encode(&outcome, &answer);
    if (!store_put(&store, buf_span(&answer), &id, err))
        return false;
    give(rounds, &name, &id);
    return true;
}

/* A caller's flags may have run anything in the sandbox, so these graphs are trusted no more than
 * a client's. */
static bool answer_questions(struct rounds *rounds, struct err *err)
{
    struct arena *arena = rounds->job.arena;
    const struct span *questions = rounds->verdict.questions.at;
    size_t n = rounds->verdict.questions.n;
    VIEW(verdict);
    struct store store = job_store(&rounds->job);
    if (!store_view(&store, &rounds->verdict_id, &verdict, err))
        return false;
    if ((rounds->question_bytes += verdict.bytes.n) > MOST_QUESTION_BYTES || n > GRAPH_MOST_NODES)
        return err_set(err, ERR_LIMIT, "the compile's graphs are past the limit of %d MiB",
                       MOST_QUESTION_BYTES >> 20);
    struct part *parts = NEW(arena, struct part, n);
    for (size_t i = 0; i < n; i++) {

        if (!part_decode(&parts[i], &(struct wire){ questions[i], false }, arena, err) ||
            !add_part(rounds, &parts[i], err))
            return false;
    }
    if (!finish_parts(rounds, err))
        return false;
    for (size_t i = 0; i < n; i++)
        if (!give_answer(rounds, questions[i], &parts[i], err))
            return false;
    return true;
}

static bool take_turns(struct rounds *rounds, struct err *err)
{
    VIEW(files);
    struct arena *arena = rounds->job.arena;
    struct store store = job_store(&rounds->job);
    if (!store_view(&store, &rounds->post->files, &files, err) ||
        !tree_decode(span_copy(arena, files.bytes), arena, &rounds->files, err))
        return false;
    for (int round = 0; round < MOST_ROUNDS; round++) {
        if (!run_front(rounds, err))
            return false;
        if (!rounds->verdict.questions.n)
            return true;
        if (!answer_questions(rounds, err))
            return false;
    }
    return err_set(err, ERR_LIMIT, "the compile is past the limit of %d rounds", MOST_ROUNDS);
}

bool rounds_run(struct rounds *rounds, struct err *err)
{
    bool ok = take_turns(rounds, err);
    job_close(&rounds->job);
    return ok;
}
