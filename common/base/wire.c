#include "base/wire.h"
#include <endian.h>
#include <errno.h>
#include <sys/socket.h>

enum { MOST_ITEMS = 1 << 20 };

void put_number(struct buf *out, uint64_t number)
{
    unsigned char bytes[10];
    size_t n = 0;
    for (; number >= 0x80; number >>= 7)
        bytes[n++] = (unsigned char)(number | 0x80);
    bytes[n++] = (unsigned char)number;
    buf_add(out, bytes, n);
}

void put_bytes(struct buf *out, struct span bytes)
{
    put_number(out, bytes.n);
    buf_add_span(out, bytes);
}

void put_text(struct buf *out, const char *text)
{
    text = text ? text : "";
    buf_add(out, text, strlen(text) + 1);
}

void put_texts(struct buf *out, const struct strs *texts)
{
    put_number(out, texts->n);
    EACH (text, texts)
        put_text(out, *text);
}

void put_digest(struct buf *out, const struct digest *digest)
{
    buf_add_span(out, digest_span(digest));
}

void put_digests(struct buf *out, const struct digests *digests)
{
    put_number(out, digests->n);
    EACH (digest, digests)
        put_digest(out, digest);
}

void put_err(struct buf *out, const struct err *err)
{
    put_number(out, err->code);
    put_text(out, err->code ? err->text : "");
}

static void give_up(struct wire *in)
{
    in->bad = true;
    in->rest.n = 0;
}

static struct span take(struct wire *in, uint64_t size)
{
    if (size > in->rest.n)
        give_up(in);
    if (in->bad || !size)
        return span_of("");
    in->rest.at += size;
    in->rest.n -= size;
    return (struct span){ in->rest.at - size, size };
}

uint64_t get_number(struct wire *in)
{
    uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        unsigned char byte = (unsigned char)take(in, 1).at[0];
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    give_up(in);
    return 0;
}

uint64_t get_below(struct wire *in, uint64_t limit)
{
    uint64_t number = get_number(in);
    if (number >= limit)
        give_up(in);
    return in->bad ? 0 : number;
}

size_t get_count(struct wire *in, size_t most)
{
    return get_below(in, (most < in->rest.n ? most : in->rest.n) + 1);
}

struct span get_bytes(struct wire *in)
{
    return take(in, get_number(in));
}

const char *get_text(struct wire *in)
{
    return take(in, (in->rest.n ? strnlen(in->rest.at, in->rest.n) : 0) + 1).at;
}

struct strs get_texts(struct wire *in, struct arena *arena)
{
    struct strs texts = { 0 };
    for (size_t n = get_count(in, MOST_ITEMS); n && !in->bad; n--)
        strs_add(arena, &texts, get_text(in));
    return texts;
}

void get_raw(struct wire *in, void *bytes, size_t size)
{
    struct span taken = take(in, size);
    memset(bytes, 0, size);
    memcpy(bytes, taken.at, taken.n);
}

struct digest get_digest(struct wire *in)
{
    struct digest digest;
    get_raw(in, digest.bytes, sizeof digest.bytes);
    return digest;
}

struct digests get_digests(struct wire *in, struct arena *arena)
{
    struct digests digests = { 0 };
    for (size_t n = get_count(in, MOST_ITEMS); n && !in->bad; n--)
        *LIST_ADD(arena, &digests) = get_digest(in);
    return digests;
}

void get_err(struct wire *in, struct err *err)
{
    enum err_code code = get_below(in, ERR_CODES);
    err_set(err, code, "%s", get_text(in));
}

bool wire_end(const struct wire *in, const char *what, struct err *err)
{
    return (!in->bad && !in->rest.n) ||
           err_set(err, ERR_INVALID, "%s is malformed or past a limit", what);
}

void put_frame(struct buf *out, struct span bytes)
{
    uint32_t size = htole32((uint32_t)bytes.n);
    buf_add(out, &size, sizeof size);
    buf_add_span(out, bytes);
}

bool take_frame(struct span *rest, struct span *frame)
{
    struct wire in = { *rest, false };
    uint32_t size;
    get_raw(&in, &size, sizeof size);
    *frame = take(&in, le32toh(size));
    if (!in.bad)
        *rest = in.rest;
    return !in.bad;
}

bool frame_send(int socket, struct span bytes)
{
    BUF(frame);
    put_frame(&frame, bytes);
    for (size_t done = 0; done < frame.n;) {
        ssize_t sent = send(socket, frame.at + done, frame.n - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        done += sent > 0 ? (size_t)sent : 0;
    }
    return true;
}

static bool receive_all(int socket, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = recv(socket, (char *)bytes + done, size - done, 0);
        if (got == 0 || (got < 0 && errno != EINTR))
            return false;
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

bool frame_receive(int socket, struct buf *frame)
{
    uint32_t size;
    frame->n = 0;
    if (!receive_all(socket, &size, sizeof size))
        return false;
    size = le32toh(size);
    if (!receive_all(socket, buf_reserve(frame, size), size))
        return false;
    buf_commit(frame, size);
    return true;
}
