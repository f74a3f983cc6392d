/* pack.h: blobs inside a message. Each is its digest and its pieces, and a piece is either bytes
 * or the id of a chunk that the receiver has. A pack is the last thing in its message. */
#pragma once
#include "base/store.h"
#include "base/wire.h"
#include "net/chunk.h"

void pack_begin_blob(struct buf *out, const struct digest *id);
void pack_bytes(struct buf *out, struct span bytes);
void pack_reference(struct buf *out, const struct chunk_id *id);
void pack_end_blob(struct buf *out);
/* Adds whole blobs. Unset and repeated ids are passed over. */
bool pack_from_store(struct buf *out, const struct store *store, const struct digests *ids,
                     struct err *err);

/* Stores all the blobs of a pack. With an index it also resolves references, and learns the new
 * blobs' chunks. ERR_MISSING means that a reference led nowhere, or to the wrong bytes. */
bool pack_unpack(struct wire *in, const struct store *store, struct chunk_index *index,
                 struct err *err);
