/* wire.h: the binary encoding of messages and stored entries (docs/protocol.md).
 * Paths and compiler output need not be UTF-8, which rules out JSON. */
#pragma once
#include "base/digest.h"
#include "base/err.h"

void put_number(struct buf *out, uint64_t number);
void put_bytes(struct buf *out, struct span bytes);
/* NULL is written as "". */
void put_text(struct buf *out, const char *text);
void put_texts(struct buf *out, const struct strs *texts);
void put_digest(struct buf *out, const struct digest *digest);
void put_digests(struct buf *out, const struct digests *digests);
void put_err(struct buf *out, const struct err *err);

/* Reads borrow the input's bytes. After a malformed value every read gives an empty one, so a
 * decoder checks once, at its end. */
struct wire {
    struct span rest;
    bool bad;
};
uint64_t get_number(struct wire *in);
/* A number below `limit`. */
uint64_t get_below(struct wire *in, uint64_t limit);
/* The length of a list: at most `most`, and no more than the bytes left could hold. */
size_t get_count(struct wire *in, size_t most);
struct span get_bytes(struct wire *in);
const char *get_text(struct wire *in);
struct strs get_texts(struct wire *in, struct arena *arena);
/* Copies a fixed number of bytes. */
void get_raw(struct wire *in, void *bytes, size_t size);
struct digest get_digest(struct wire *in);
struct digests get_digests(struct wire *in, struct arena *arena);
void get_err(struct wire *in, struct err *err);
/* True if all was well formed and nothing is left. */
bool wire_end(const struct wire *in, const char *what, struct err *err);

/* Frames on a stream: four bytes of length, low byte first, then the bytes. */
void put_frame(struct buf *out, struct span bytes);
/* Moves one whole frame out of `rest`. False if there is none yet. */
bool take_frame(struct span *rest, struct span *frame);
bool frame_send(int socket, struct span bytes);
bool frame_receive(int socket, struct buf *frame);
