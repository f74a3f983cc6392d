#include "gpu/description.h"
#include "report/build.h"
#include "report/request.h"
#include "smoke/gpu_job.h"
#include "smoke/results.h"

/* A test launches its kernel up to this many times its own limit, and a job also has to start. */
enum { LAUNCHES_PER_TEST = 6, START_SECONDS = 60 };

struct smoke {
    struct gpu_job job;
    struct arena *arena;
    struct err *err;
    const char *source;
    struct smoke_order order;
    struct digest module;
    json_t *results;
};

static void smoke_release(struct smoke *smoke)
{
    json_decref(smoke->results);
    gpu_job_release(&smoke->job);
}

static bool read_description(struct smoke *smoke, const char *path)
{
    BUF(text);
    struct description *description = &smoke->order.description;
    const char *dot = strrchr(smoke->source, '.');
    const char *beside = arena_printf(smoke->arena, "%.*s.smoke",
                                      (int)(dot ? dot - smoke->source : 0), smoke->source);
    path = path ? path : file_is_regular(beside) ? beside : smoke->source;
    if (!file_read(path, &text, smoke->err))
        return false;
    *description = (struct description){ path, span_copy(smoke->arena, buf_span(&text)),
                                         path == smoke->source, .may_read_files = true };
    return description_parse(description, smoke->arena, smoke->err);
}

static bool compile(struct smoke *smoke, const struct request *request)
{
    struct call *call = &smoke->job.call;
    struct builds builds = { 0 };
    struct build *build = LIST_ADD(smoke->arena, &builds);
    const char *target = smoke->job.arch + strlen("sm_");
    strs_add_all(smoke->arena, &build->words, request->flags.at);
    strs_add_all(smoke->arena, &build->words,
                 request->arch_flags.n ? request->arch_flags.at
                                       : STRS(args_gencode(smoke->arena, target)));
    strs_add(smoke->arena, &build->words, build->file = smoke->source);
    builds_run(&builds, path_join(smoke->arena, call->settings.cache_dir, "smoke"), smoke->arena);
    *smoke->err = build->err;
    if (!build->ok)
        return err_wrap(smoke->err, "cannot compile '%s'", smoke->source);
    return store_put(&call->cache, build->fatbin, &smoke->module, smoke->err);
}

static bool ask_runner(struct smoke *smoke, struct result *result, struct buf *answers)
{
    BUF(order);
    struct stage stage = { TOOL_SMOKE, .gpu.seconds = START_SECONDS };
    const struct store *cache = &smoke->job.call.cache;
    for (size_t i = 0; i < smoke->order.count; i++)
        stage.gpu.seconds +=
            (uint64_t)smoke->order.description.tests.at[smoke->order.first + i].seconds *
            LAUNCHES_PER_TEST * (smoke->job.sanitizer ? SANITIZER_SLOWDOWN : 1);
    strs_add(smoke->arena, &stage.argv, "smoke");
    smoke_order_encode(&smoke->order, &order);
    struct stage_file input = { .path = "order" };
    if (!store_put(cache, buf_span(&order), &input.id, smoke->err))
        return false;
    *LIST_ADD(smoke->arena, &stage.inputs) = input;
    *LIST_ADD(smoke->arena, &stage.inputs) = (struct stage_file){ "module", .id = smoke->module };
    LIST_ADD(smoke->arena, &stage.outputs)->path = "answers";
    return gpu_job_run(&smoke->job, smoke->source, stage, result, smoke->err) &&
           store_read(cache, &result->outputs.at[0], answers, smoke->err);
}

static void set_failure(json_t *test, const char *cause, const char *message)
{
    json_object_update_new(test, json_pack("{s:b,s:s,s:o}", "passed", false, "cause", cause,
                                           "message", json_text(message)));
}

static void add_test(struct smoke *smoke, json_t *answer, const struct result *result)
{
    const struct smoke_test *test = &smoke->order.description.tests.at[smoke->order.first++];
    json_t *entry = json_pack("{s:o,s:o,s:i}", "kernel", json_text(test->kernel), "file",
                              json_text(smoke->order.description.path), "line", (int)test->line);
    json_object_update(entry, answer);
    if (smoke->job.sanitizer && result->status == SANITIZER_FOUND) {
        set_failure(entry, "sanitizer",
                    arena_printf(smoke->arena, "%s found errors", smoke->job.sanitizer));
        json_object_set_new(entry, "sanitizer", json_span(result->errors));
    } else if (!answer || result->status) {
        set_failure(entry, "crash",
                    arena_printf(smoke->arena, "the runner ended with status %d: %.*s",
                                 result->status, (int)result->errors.n, result->errors.at));
    }
    json_array_append_new(json_object_get(smoke->results, "tests"), entry);
}

static json_t *next_answer(struct span *rest)
{
    struct span frame;
    return take_frame(rest, &frame) ? json_loadb(frame.at, frame.n, 0, NULL) : NULL;
}

/* A fault ends a runner, so the tests after it need another. A sanitizer's findings are for the
 * whole process, so there each test has its own. */
static bool run_some(struct smoke *smoke)
{
    BUF(answers);
    struct result result = { 0 };
    size_t left = smoke->order.description.tests.n - smoke->order.first;
    smoke->order.count = smoke->job.sanitizer && left ? 1 : left;
    if (!ask_runner(smoke, &result, &answers))
        return false;
    struct span rest = buf_span(&answers);
    JSON(module, next_answer(&rest));
    if (!json_object_get(module, "kernels"))
        return err_set(smoke->err, ERR_FAULT, "%s: %s%.*s", smoke->job.gpu,
                       json_member_text(module, "error"), (int)result.errors.n, result.errors.at);
    json_object_update_missing(smoke->results, module);
    for (size_t i = 0; i < smoke->order.count; i++) {
        JSON(answer, next_answer(&rest));
        if (answer || !i)
            add_test(smoke, answer, &result);
    }
    return true;
}

static bool write_junit(const struct smoke *smoke, const char *path)
{
    BUF(xml);
    results_write_junit(smoke->results, &xml);
    return file_replace(path, buf_span(&xml), 0666, smoke->err);
}

bool command_smoke(struct invocation *invocation)
{
    SCOPED(smoke_release)
    struct smoke smoke = { .arena = invocation->arena, .err = &invocation->err };
    const char *tests = NULL, *junit = NULL;
    bool as_json = false;
    const struct command_spec spec = {
        "rnvcc smoke FILE.cu [OPTION...] [NVCC-FLAG...]",
        "Compiles the file for a GPU of the pool, loads it there, and runs the tests that its\n"
        "comments, or FILE.smoke, describe. The exit status is 1 if one fails.",
        (const struct option_spec[]){
            GPU_OPTIONS(&smoke.job),
            { "--tests", "FILE", "take the tests from this file", .text = &tests },
            { "--junit", "FILE", "also write JUnit XML", .text = &junit },
            JSON_OPTION(&as_json),
            { 0 } },
        OPERANDS_ANY
    };
    struct strs words;
    struct request request = { 0 };
    if (!command_begin(invocation, &spec, &words))
        return false;
    request_read(&request, smoke.arena, &words);
    if (request.sources.n != 1 || request.binaries.n)
        options_refuse(&spec, "name one CUDA source file");
    smoke.source = request.sources.at[0];
    smoke.results = json_pack("{s:o,s:[]}", "file", json_text(smoke.source), "tests");
    if (!read_description(&smoke, tests) || !gpu_job_open(&smoke.job, invocation) ||
        !compile(&smoke, &request))
        return false;
    do {
        if (!run_some(&smoke))
            return false;
    } while (smoke.order.first < smoke.order.description.tests.n);
    (as_json ? json_print : results_print)(smoke.results);
    invocation->status = results_count_failures(smoke.results) > 0;
    return !junit || write_junit(&smoke, junit);
}
