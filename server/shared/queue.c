#include "shared/queue.h"
#include "authority.h"
#include "base/env.h"
#include "base/file.h"
#include "data_dir.h"
#include <unistd.h>

bool queue_remember(const char *data_dir, const char *url, struct err *err)
{
    ARENA(arena);
    struct redis_url parsed;
    const char *path = path_join(&arena, data_dir, QUEUE_FILE);
    if (!url) {
        unlink(path);
        return true;
    }
    const char *text = arena_printf(&arena, "%s\n%s", span_copy(&arena, span_trim(span_of(url))).at,
                                    env_value("RNVCC_QUEUE_PASSWORD") ?: "");
    return redis_url_parse(url, &arena, &parsed, err) && file_save_secret(path, span_of(text), err);
}

bool queue_open(struct queue *queue, struct arena *arena, const char *data_dir,
                struct tokens *tokens, struct err *err)
{
    BUF(text);
    const char *path = path_join(arena, data_dir, QUEUE_FILE);
    struct redis_url url;
    struct span line = { 0 };
    if (!file_is_regular(path))
        return true;
    if (!file_read(path, &text, err))
        return false;
    struct span rest = buf_span(&text);
    span_next_line(&rest, &line);
    if (!redis_url_parse(span_copy(arena, line).at, arena, &url, err))
        return false;
    if ((rest = span_trim(rest)).n)
        url.password = span_copy(arena, rest).at;
    queue->redis = redis_new(&url);
    queue->tokens = redis_tokens_new(queue->redis, tokens, data_dir);
    bool has_ca =
        !queue->farm_exists || file_is_regular(path_join(arena, data_dir, AUTHORITY_FILE));
    if (!has_ca && !redis_has_authority(queue->redis, &has_ca, err))
        return false;
    if (!has_ca)
        return err_set(
            err, ERR_INVALID,
            "Redis has lost the CA of the farm that uses this store. First start a server that has "
            "its data folder, or for a new farm remove the store's object '" FARM_OBJECT "'");
    return redis_tokens_exchange(queue->tokens, err);
}

void queue_release(struct queue *queue)
{
    if (!queue->redis)
        return;
    redis_tokens_free(queue->tokens);
    redis_free(queue->redis);
    *queue = (struct queue){ 0 };
}
