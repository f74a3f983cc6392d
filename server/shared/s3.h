/* s3.h: objects in one S3 bucket, with the credentials in the usual AWS variables.
 * Safe to share between threads. A failure is ERR_MISSING or ERR_UNREACHABLE. */
#pragma once
#include "base/err.h"
#include "base/text.h"

/* `url` is s3://BUCKET[/PREFIX]. Proves that an object can be written and read. NULL on failure. */
struct s3 *s3_open(const char *url, struct err *err);
void s3_free(struct s3 *s3);
const char *s3_name(const struct s3 *s3);
/* A key has only letters, digits and "/._-". */
bool s3_put(struct s3 *s3, const char *key, struct span bytes, struct err *err);
bool s3_get(struct s3 *s3, const char *key, struct buf *out, struct err *err);
