#include "graph/front.h"

enum { MOST_QUESTIONS = 64, MOST_FLAGS = 1 << 16 };

/* SASS is the disassembly of the fatbin. */
const struct artifact_info artifact_table[ARTIFACTS] = {
    [ARTIFACT_OBJECT] = { "object", "-c", "o", false },
    [ARTIFACT_CUBIN] = { "cubin", "-cubin", "cubin", false },
    [ARTIFACT_PTX] = { "ptx", "-ptx", "ptx", true },
    [ARTIFACT_FATBIN] = { "fatbin", "-fatbin", "fatbin", false },
    [ARTIFACT_SASS] = { "sass", "-fatbin", "sass", true },
};

enum artifact artifact_named(const char *name)
{
    enum artifact artifact = 0;
    while (artifact < ARTIFACTS && !text_is(name, artifact_table[artifact].name))
        artifact++;
    return artifact;
}

struct stage front_stage(const struct front_inputs *inputs, struct arena *arena)
{
    struct stage stage = { TOOL_FRONT, "", FRONT_DIR,
                           .trees = {
                               [TREE_TOOLS] = inputs->kept, [TREE_SOURCES] = inputs->files } };
    strs_add_all(arena, &stage.argv, STRS(inputs->toolkit, inputs->salt ?: ""));
    *LIST_ADD(arena, &stage.inputs) = (struct stage_file){ FRONT_ORDER, .id = inputs->order };
    LIST_ADD(arena, &stage.outputs)->path = FRONT_VERDICT;
    *LIST_ADD(arena, &stage.outputs) = (struct stage_file){ FRONT_BLOBS, .filter = FILTER_DISCARD };
    return stage;
}

const char *front_toolkit(const struct stage *stage)
{
    return stage->argv.at[0];
}

void front_order_encode(const struct front_order *order, struct buf *out)
{
    put_text(out, order->source);
    put_number(out, order->flags.n);
    EACH (flag, &order->flags) {
        put_text(out, flag->text);
        put_number(out, flag->is_line);
    }
    put_number(out, order->artifacts.n);
    EACH (artifact, &order->artifacts)
        put_number(out, *artifact);
    put_number(out, order->report);
    put_number(out, order->smoke);
    put_text(out, order->gpu);
    put_text(out, order->sanitizer);
    put_texts(out, &order->gpus);
}

bool front_order_decode(struct span bytes, struct arena *arena, struct front_order *order,
                        struct err *err)
{
    struct wire in = { bytes, false };
    *order = (struct front_order){ .source = get_text(&in) };
    for (size_t n = get_count(&in, MOST_FLAGS); n; n--) {
        struct front_flag *flag = LIST_ADD(arena, &order->flags);
        flag->text = get_text(&in);
        flag->is_line = get_below(&in, 2);
    }
    for (size_t n = get_count(&in, ARTIFACTS); n; n--)
        *LIST_ADD(arena, &order->artifacts) = get_below(&in, ARTIFACTS);
    order->report = get_below(&in, 2);
    order->smoke = get_below(&in, 2);
    order->gpu = get_text(&in);
    order->sanitizer = get_text(&in);
    order->gpus = get_texts(&in, arena);
    return wire_end(&in, "the order of a posted compile", err);
}

static void put_finding(struct buf *out, const struct front_finding *finding)
{
    put_bytes(out, finding->json);
    put_bytes(out, finding->complaint);
}

static void get_finding(struct wire *in, struct front_finding *finding)
{
    finding->json = get_bytes(in);
    finding->complaint = get_bytes(in);
}

void front_verdict_encode(const struct front_verdict *verdict, struct buf *out)
{
    put_number(out, verdict->questions.n);
    EACH (question, &verdict->questions)
        put_bytes(out, *question);
    put_digest(out, &verdict->kept);
    put_number(out, (uint64_t)verdict->status);
    put_number(out, verdict->tests_failed);
    put_bytes(out, verdict->diagnostics);
    put_number(out, verdict->outputs.n);
    EACH (output, &verdict->outputs) {
        put_number(out, output->artifact);
        put_text(out, output->name);
        put_texts(out, &output->arguments);
        put_digest(out, &output->id);
    }
    put_finding(out, &verdict->report);
    put_finding(out, &verdict->smoke);
}

bool front_verdict_decode(struct span bytes, struct arena *arena, struct front_verdict *verdict,
                          struct err *err)
{
    struct wire in = { bytes, false };
    *verdict = (struct front_verdict){ 0 };
    for (size_t n = get_count(&in, MOST_QUESTIONS); n; n--)
        *LIST_ADD(arena, &verdict->questions) = get_bytes(&in);
    verdict->kept = get_digest(&in);
    verdict->status = (int)get_below(&in, 256);
    verdict->tests_failed = get_below(&in, 2);
    verdict->diagnostics = get_bytes(&in);
    for (size_t n = get_count(&in, ARTIFACTS); n; n--) {
        struct front_output *output = LIST_ADD(arena, &verdict->outputs);
        output->artifact = get_below(&in, ARTIFACTS);
        output->name = get_text(&in);
        output->arguments = get_texts(&in, arena);
        output->id = get_digest(&in);
    }
    get_finding(&in, &verdict->report);
    get_finding(&in, &verdict->smoke);
    return wire_end(&in, "the verdict on a posted compile", err);
}
