#include "order.h"

enum { MOST_MOUNTS = 1024 };

void order_encode(const struct order *order, struct buf *out)
{
    put_number(out, order->worker);
    put_number(out, order->landlock_abi);
    put_bytes(out, order->filter);
    put_text(out, order->loader);
    put_text(out, order->root);
    put_text(out, order->dir);
    put_texts(out, &order->writable);
    put_number(out, order->mounts.n);
    EACH (mount, &order->mounts) {
        put_number(out, mount->kind);
        put_text(out, mount->source);
        put_text(out, mount->path);
    }
    put_texts(out, &order->argv);
    put_texts(out, &order->env);
}

bool order_decode(struct span bytes, struct arena *arena, struct order *order, struct err *err)
{
    struct wire in = { bytes, false };
    *order = (struct order){ .worker = get_number(&in) };
    order->landlock_abi = get_number(&in);
    order->filter = span_copy(arena, get_bytes(&in));
    order->loader = get_text(&in);
    order->root = get_text(&in);
    order->dir = get_text(&in);
    order->writable = get_texts(&in, arena);
    for (size_t n = get_count(&in, MOST_MOUNTS); n; n--) {
        struct mount *mount = LIST_ADD(arena, &order->mounts);
        mount->kind = get_below(&in, MOUNT_KINDS);
        mount->source = get_text(&in);
        mount->path = get_text(&in);
    }
    order->argv = get_texts(&in, arena);
    order->env = get_texts(&in, arena);
    in.bad |= !order->argv.n;
    return wire_end(&in, "the worker's order", err);
}
