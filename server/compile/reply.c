#include "compile/reply.h"
#include <openssl/evp.h>

enum {
    /* A larger output is fetched on its own. */
    MOST_INLINE_BYTES = 32 << 20,
    DEEPEST_FINDING = 8,
    MOST_FINDING_VALUES = 1 << 20,
    HTTP_ACCEPTED = 202,
    HTTP_UNPROCESSABLE = 422,
};

static json_t *base64_of(struct span bytes)
{
    BUF(text);
    int n = EVP_EncodeBlock((unsigned char *)buf_reserve(&text, bytes.n / 3 * 4 + 8),
                            (const unsigned char *)bytes.at, (int)bytes.n);
    return json_stringn_nocheck(text.at, (size_t)n);
}

static bool add_output(json_t *outputs, const struct store *store,
                       const struct front_output *output, struct err *err)
{
    VIEW(blob);
    const struct artifact_info *info = &artifact_table[output->artifact];
    if (!store_view(store, &output->id, &blob, err))
        return false;
    json_t *entry = json_pack("{s:o,s:o,s:I,s:s}", "name", json_text(output->name), "arguments",
                              json_texts(&output->arguments), "size", (json_int_t)blob.bytes.n,
                              "sha256", digest_hex(&output->id).text);
    json_object_set_new(outputs, info->name, entry);
    if (blob.bytes.n > MOST_INLINE_BYTES)
        return true;
    json_t *text = info->is_text ? json_stringn(blob.bytes.at, blob.bytes.n) : NULL;
    json_object_set_new(entry, text ? "text" : "base64", text ?: base64_of(blob.bytes));
    return true;
}

static void add_finding(json_t *reply, const char *name, const char *complaint_name,
                        const struct front_finding *finding)
{
    struct err err;
    json_t *value = finding->json.n
                        ? json_read(finding->json, DEEPEST_FINDING, MOST_FINDING_VALUES, &err)
                        : NULL;
    if (value)
        json_object_set_new(reply, name, value);
    else if (finding->json.n || finding->complaint.n)
        json_object_set_new(reply, complaint_name,
                            finding->json.n ? json_text(err.text) : json_span(finding->complaint));
}

static bool read_verdict(struct request *request, const struct post *post,
                         struct front_verdict *verdict, struct err *err)
{
    struct store store = api_team_store(request, request->token.team);
    return post_read_verdict(&store, &post->verdict, &request->arena, verdict, err) ||
           (err->code == ERR_MISSING &&
            err_set(err, ERR_NOT_FOUND, "the result has left the cache; post the files again"));
}

static bool add_verdict(struct request *request, const struct post *post, struct err *err)
{
    struct store store = api_team_store(request, request->token.team);
    struct front_verdict verdict;
    if (!read_verdict(request, post, &verdict, err))
        return false;
    json_t *outputs = json_object(), *stages = json_object();
    for (enum tool tool = 0; tool < TOOLS; tool++)
        if (post->stages_run[tool])
            json_object_set_new(stages, tool_name(tool),
                                json_integer((json_int_t)post->stages_run[tool]));
    json_object_update_new(
        request->json,
        json_pack("{s:b,s:i,s:o,s:b,s:o,s:o}", "ok", !verdict.status && !verdict.tests_failed,
                  "exit_status", verdict.status, "diagnostics", json_span(verdict.diagnostics),
                  "cached", !json_object_size(stages), "stages_run", stages, "outputs", outputs));
    add_finding(request->json, "report", "report_error", &verdict.report);
    add_finding(request->json, "smoke", "smoke_error", &verdict.smoke);
    EACH (output, &verdict.outputs)
        if (!add_output(outputs, &store, output, err))
            return false;
    return true;
}

static const char *state_of(const struct post *post)
{
    return !post->has_ended                    ? "running"
           : !post->fault.code                 ? "done"
           : post->fault.code == ERR_CANCELLED ? "cancelled"
                                               : "failed";
}

bool reply_post(struct request *request, const struct post *post, struct err *err)
{
    struct arena *arena = &request->arena;
    request->json = json_pack("{s:s,s:s,s:o,s:I}", "id", post->id, "state", state_of(post),
                              "toolkit", json_text(fleet_version(arena, post->toolkit)), "ms",
                              (json_int_t)post_age_ms(post));
    if (!post->has_ended) {
        request->status = HTTP_ACCEPTED;
        strs_add_all(arena, &request->headers,
                     STRS("Location", arena_printf(arena, COMPILES_PATH "/%s", post->id)));
    } else if (post->fault.code) {
        json_object_set_new(request->json, "error",
                            json_pack("{s:s,s:o}", "code", err_code_name(post->fault.code),
                                      "message", json_text(post->fault.text)));
    }
    return !post->has_ended || post->fault.code || add_verdict(request, post, err);
}

bool reply_output(struct request *request, const struct post *post, enum artifact artifact,
                  struct err *err)
{
    struct store store = api_team_store(request, request->token.team);
    struct front_verdict verdict = { 0 };
    bool is_done = post->has_ended && !post->fault.code;
    if (is_done && !read_verdict(request, post, &verdict, err))
        return false;
    if (!is_done || verdict.status) {
        request->status = HTTP_UNPROCESSABLE;
        return reply_post(request, post, err);
    }
    EACH (output, &verdict.outputs)
        if (output->artifact == artifact) {
            request->type = RAW_BYTES;
            return store_read(&store, &output->id, &request->message, err);
        }
    return err_set(err, ERR_NOT_FOUND, "the post did not ask for this output");
}
