/* digest.h: SHA-256, the name of every blob and the form of every key. */
#pragma once
#include "base/text.h"

/* All zeros stands for "none". */
struct digest {
    unsigned char bytes[32];
};
struct digests LIST_OF(struct digest);
struct digest_hex {
    char text[65];
};

struct digest digest_of(struct span bytes);
/* Reads to the end of the file. */
bool digest_of_fd(int fd, struct digest *digest);
bool digest_equal(const struct digest *a, const struct digest *b);
bool digest_is_set(const struct digest *digest);
struct span digest_span(const struct digest *digest);
/* The first bytes as a number, to index a table. */
uint64_t digest_number(const struct digest *digest);
struct digest_hex digest_hex(const struct digest *digest);
bool digest_parse(const char *hex, struct digest *digest);
bool digests_has(const struct digests *digests, const struct digest *digest);
