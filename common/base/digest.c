/* The one-shot and EVP calls load OpenSSL's providers, which costs more than a whole cache hit. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "base/digest.h"
#include <openssl/sha.h>
#include <unistd.h>

static const char hex_digits[] = "0123456789abcdef";

struct digest digest_of(struct span bytes)
{
    struct digest digest;
    SHA256_CTX context;
    SHA256_Init(&context);
    SHA256_Update(&context, bytes.at, bytes.n);
    SHA256_Final(digest.bytes, &context);
    return digest;
}

bool digest_of_fd(int fd, struct digest *digest)
{
    char block[64 << 10];
    ssize_t got;
    SHA256_CTX context;
    SHA256_Init(&context);
    while ((got = read(fd, block, sizeof block)) > 0)
        SHA256_Update(&context, block, (size_t)got);
    SHA256_Final(digest->bytes, &context);
    return got == 0;
}

bool digest_equal(const struct digest *a, const struct digest *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

bool digest_is_set(const struct digest *digest)
{
    return !digest_equal(digest, &(struct digest){ 0 });
}

struct span digest_span(const struct digest *digest)
{
    return (struct span){ (const char *)digest->bytes, sizeof digest->bytes };
}

uint64_t digest_number(const struct digest *digest)
{
    uint64_t number;
    memcpy(&number, digest->bytes, sizeof number);
    return number;
}

struct digest_hex digest_hex(const struct digest *digest)
{
    struct digest_hex hex = { 0 };
    for (size_t i = 0; i < sizeof digest->bytes; i++) {
        hex.text[2 * i] = hex_digits[digest->bytes[i] >> 4];
        hex.text[2 * i + 1] = hex_digits[digest->bytes[i] & 15];
    }
    return hex;
}

bool digest_parse(const char *hex, struct digest *digest)
{
    if (strlen(hex) != 64 || strspn(hex, hex_digits) != 64)
        return false;
    for (size_t i = 0; i < sizeof digest->bytes; i++)
        digest->bytes[i] = (unsigned char)((strchr(hex_digits, hex[2 * i]) - hex_digits) << 4 |
                                           (strchr(hex_digits, hex[2 * i + 1]) - hex_digits));
    return true;
}

bool digests_has(const struct digests *digests, const struct digest *digest)
{
    EACH (item, digests)
        if (digest_equal(item, digest))
            return true;
    return false;
}
