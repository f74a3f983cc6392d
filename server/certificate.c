#include "certificate.h"
#include "base/digest.h"
#include "base/file.h"
#include "net/log.h"
#include <stdlib.h>

enum { LONGEST_CHAIN = 16 };

/* Never freed, since a handshake may still be using one that was replaced. */
static struct certificate {
    gnutls_pcert_st chain[LONGEST_CHAIN];
    unsigned length;
    gnutls_privkey_t key;
    struct certificate *earlier;
} * _Atomic current;

static gnutls_datum_t datum_of(struct span bytes)
{
    return (gnutls_datum_t){ (unsigned char *)bytes.at, (unsigned)bytes.n };
}

/* Only GnuTLS's own credentials check that the key is the certificate's. */
static int check_pair(const gnutls_datum_t *chain, const gnutls_datum_t *key)
{
    gnutls_certificate_credentials_t credentials;
    if (gnutls_certificate_allocate_credentials(&credentials) < 0)
        must_have(NULL);
    int status = gnutls_certificate_set_x509_key_mem(credentials, chain, key, GNUTLS_X509_FMT_PEM);
    gnutls_certificate_free_credentials(credentials);
    return status;
}

bool certificate_use(struct span chain, struct span key, struct err *err)
{
    gnutls_datum_t chain_pem = datum_of(chain), key_pem = datum_of(key);
    struct certificate made = { .length = LONGEST_CHAIN, .earlier = current };
    int status;
    if ((status = check_pair(&chain_pem, &key_pem)) < 0 ||
        (status = gnutls_pcert_list_import_x509_raw(made.chain, &made.length, &chain_pem,
                                                    GNUTLS_X509_FMT_PEM, 0)) < 0 ||
        (status = gnutls_privkey_init(&made.key)) < 0 ||
        (status =
             gnutls_privkey_import_x509_raw(made.key, &key_pem, GNUTLS_X509_FMT_PEM, NULL, 0)) < 0)
        return err_set(err, ERR_INVALID, "%s", gnutls_strerror(status));
    current = memcpy(must_have(malloc(sizeof made)), &made, sizeof made);
    return true;
}

bool certificate_use_files(const char *chain_path, const char *key_path, struct err *err)
{
    static struct digest last;
    BUF(both);
    bool has_chain = file_read(chain_path, &both, err);
    size_t chain_size = both.n;
    bool has_both = has_chain && file_read(key_path, &both, err);
    struct digest digest = digest_of(buf_span(&both));
    if (digest_equal(&digest, &last))
        return true;
    last = digest;
    if (!has_both)
        return false;
    if (!certificate_use(
            span_without_bom((struct span){ both.at, chain_size }),
            span_without_bom((struct span){ both.at + chain_size, both.n - chain_size }), err))
        return err_wrap(err, "cannot use '%s' with the key '%s'", chain_path, key_path);
    LOG("certificate-loaded", "file", chain_path);
    return true;
}

int certificate_retrieve(gnutls_session_t session, const struct gnutls_cert_retr_st *wanted,
                         gnutls_pcert_st **chain, unsigned *length, gnutls_ocsp_data_st **ocsp,
                         unsigned *ocsp_length, gnutls_privkey_t *key, unsigned *flags)
{
    struct certificate *certificate = current;
    (void)session, (void)wanted;
    *chain = certificate->chain;
    *length = certificate->length;
    *key = certificate->key;
    *ocsp = NULL;
    *ocsp_length = *flags = 0;
    return 0;
}
