/* join.h: the one string that lets a client or a worker into a farm: rnvcc1,URL,PIN,SECRET. */
#pragma once
#include "base/digest.h"
#include "base/err.h"

struct join {
    const char *url;
    struct digest pin; /* of the CA's certificate, as DER; unset to trust the system's CAs */
    const char *secret;
};

/* Ignores a byte-order mark, quotes and white space. An error never repeats the text. */
bool join_parse(struct span text, struct arena *arena, struct join *join, struct err *err);
char *join_format(struct arena *arena, const struct join *join);
/* False unless the text is https://HOST[:PORT][/PATH]. */
bool join_check_url(const char *url, struct err *err);
/* 256 random bits in hexadecimal. */
struct digest_hex join_new_secret(void);
