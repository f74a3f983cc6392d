#include "net/pin.h"
#include <openssl/pem.h>

bool pin_of_certificate(struct span pem, struct digest *pin, struct buf *alone)
{
    BIO *in = must_have(BIO_new_mem_buf(pem.at, (int)pem.n));
    BIO *out = must_have(BIO_new(BIO_s_mem()));
    X509 *certificate = PEM_read_bio_X509(in, NULL, NULL, NULL);
    bool ok = certificate && X509_digest(certificate, EVP_sha256(), pin->bytes, NULL) &&
              PEM_write_bio_X509(out, certificate);
    if (ok && alone) {
        char *text;
        long size = BIO_get_mem_data(out, &text);
        buf_add(alone, text, (size_t)size);
    }
    X509_free(certificate);
    BIO_free(out);
    BIO_free(in);
    return ok;
}
