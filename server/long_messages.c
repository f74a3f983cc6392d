#include "long_messages.h"

enum { LONG_BYTES = 64 << 10 };

bool long_messages_set_down(struct event *event, const struct store *store, struct err *err)
{
    BUF(both);
    struct result *result = &event->result;
    event->messages = (struct digest){ 0 };
    if (result->out.n + result->errors.n < LONG_BYTES)
        return true;
    put_bytes(&both, result->out);
    put_bytes(&both, result->errors);
    result->out = result->errors = (struct span){ 0 };
    return store_put(store, buf_span(&both), &event->messages, err);
}

bool long_messages_pick_up(struct event *event, const struct store *store, struct arena *arena,
                           struct err *err)
{
    VIEW(both);
    if (!digest_is_set(&event->messages))
        return true;
    /* Not ERR_MISSING, on which a client would run its program again. */
    if (!store_view(store, &event->messages, &both, err))
        return err_set(err, ERR_UNREACHABLE, "the server cannot read a stage's messages");
    struct wire in = { span_copy(arena, both.bytes), false };
    event->result.out = get_bytes(&in);
    event->result.errors = get_bytes(&in);
    return true;
}
