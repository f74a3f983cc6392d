/* authority.h: the farm's own CA, made on first use and kept in the data directory as ca.pem. */
#pragma once
#include "base/digest.h"
#include "base/err.h"

#define AUTHORITY_FILE "ca.pem"

struct authority {
    const char *pem; /* the certificate, then the private key */
    const char *certificate;
    struct digest pin;
};

bool authority_make(struct authority *authority, struct arena *arena, struct err *err);
/* `source` names the text in an error. */
bool authority_read(struct authority *authority, struct arena *arena, struct span pem,
                    const char *source, struct err *err);
bool authority_open(struct authority *authority, struct arena *arena, const char *data_dir,
                    struct err *err);
/* A new server certificate followed by its private key, as PEM; NULL on failure. */
const char *authority_issue(const struct authority *authority, struct arena *arena,
                            const char *host, struct err *err);
