#include "wrapper/kept_passes.h"
#include "base/env.h"
#include "base/file.h"
#include <unistd.h>

struct kept_pass {
    const char *output, *text_path, *result_path;
};

static bool recall(const struct kept_pass *pass, struct observation *observation,
                   struct capture *capture)
{
    VIEW(result);
    struct err ignored;
    if (!view_open(&result, pass->result_path, &ignored) ||
        symlink(pass->text_path, pass->output) < 0)
        return false;
    struct wire in = { result.bytes, false };
    observation->ran_others = get_number(&in);
    buf_add_span(&capture->out, get_bytes(&in));
    buf_add_span(&capture->errors, get_bytes(&in));
    facts_doubt(observation->facts, "a preprocessor pass was kept from an earlier call");
    return true;
}

static bool keep(const struct kept_pass *pass, const struct observation *observation,
                 const struct capture *capture, struct err *err)
{
    VIEW(text);
    BUF(result);
    put_number(&result, observation->ran_others);
    put_bytes(&result, buf_span(&capture->out));
    put_bytes(&result, buf_span(&capture->errors));
    return view_open(&text, pass->output, err) &&
           file_replace(pass->text_path, text.bytes, 0600, err) &&
           file_replace(pass->result_path, buf_span(&result), 0600, err);
}

bool kept_passes_observe(struct observation *observation, struct proc proc, bool asks_processor,
                         struct capture *capture, struct err *err)
{
    ARENA(arena);
    BUF(command);
    const char *dir = env_value(KEPT_PASSES_VARIABLE), *const *word = proc.argv;
    if (!dir)
        return observe(observation, proc, capture, err);
    for (; word[1]; word++)
        put_text(&command, *word);
    struct digest key = digest_of(buf_span(&command));
    const char *path = path_join(&arena, dir, arena_strdup(&arena, digest_hex(&key).text));
    struct kept_pass pass = { *word, arena_printf(&arena, "%s.ii", path), path };
    if (recall(&pass, observation, capture))
        return true;
    return observe(observation, proc, capture, err) &&
           (capture->status || asks_processor || keep(&pass, observation, capture, err)) &&
           (!(observation->facts->doubt || asks_processor) ||
            file_replace(path_join(&arena, dir, KEPT_PASSES_DOUBT), span_of(""), 0600, err));
}
