/* reply.h: a post as its caller sees it (docs/openapi.json). */
#pragma once
#include "compile/post.h"

#define COMPILES_PATH "/v1/compiles"
#define RAW_BYTES "application/octet-stream"

/* With status 202 while it runs. */
bool reply_post(struct request *request, const struct post *post, struct err *err);
/* One output's bytes. Where there are none, it is the whole post, with status 202 or 422. */
bool reply_output(struct request *request, const struct post *post, enum artifact artifact,
                  struct err *err);
