/* certificate.h: what the server shows in a TLS handshake. There is one for the process, because
 * libmicrohttpd gives its callback no context. */
#pragma once
#include "base/err.h"
#include "base/text.h"
#include <gnutls/abstract.h>

/* Both are PEM. On failure the one before stays. Connections that are open keep theirs. */
bool certificate_use(struct span chain, struct span key, struct err *err);
/* Uses the files' contents if they are not those of the last call. */
bool certificate_use_files(const char *chain_path, const char *key_path, struct err *err);
gnutls_certificate_retrieve_function3 certificate_retrieve;
