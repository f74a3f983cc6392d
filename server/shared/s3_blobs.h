/* s3_blobs.h: a store's blobs in S3, under zstd.
 * An entry marks each blob that was written, so that asking for one costs no request to S3. A blob
 * that is in use is written again each week, so a bucket's rule may expire older ones. */
#pragma once
#include "base/store.h"
#include "scheduler.h"
#include "shared/s3.h"

/* The scheduler tells the other servers of blobs that turn out to be lost. */
struct blob_keeper s3_blobs(struct arena *arena, struct s3 *s3, struct scheduler *scheduler);
