#include "authority.h"
#include "base/file.h"
#include "net/pin.h"
#include <arpa/inet.h>
#include <fcntl.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <sys/file.h>
#include <unistd.h>

enum { DAY_S = 86400, LIFE_DAYS = 30 * 365, CLOCK_SLACK_DAYS = 30 };

struct identity {
    X509 *certificate;
    EVP_PKEY *key;
};

static void identity_release(struct identity *identity)
{
    X509_free(identity->certificate);
    EVP_PKEY_free(identity->key);
}

static bool add_extensions(X509 *certificate, X509 *issuer, const char *const *extensions)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (; *extensions; extensions += 2) {
        X509_EXTENSION *extension = X509V3_EXT_nconf(NULL, &context, extensions[0], extensions[1]);
        bool added = extension && X509_add_ext(certificate, extension, -1);
        X509_EXTENSION_free(extension);
        if (!added)
            return false;
    }
    return true;
}

static bool fill(X509 *certificate, EVP_PKEY *key, const char *name)
{
    uint64_t serial;
    return RAND_bytes((unsigned char *)&serial, sizeof serial) == 1 &&
           X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial >> 1) &&
           X509_gmtime_adj(X509_getm_notBefore(certificate), -(long)CLOCK_SLACK_DAYS * DAY_S) &&
           X509_gmtime_adj(X509_getm_notAfter(certificate), (long)LIFE_DAYS * DAY_S) &&
           X509_set_pubkey(certificate, key) &&
           X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                      (const unsigned char *)name, -1, -1, 0);
}

/* With no issuer the certificate signs itself. */
static const char *make_pem(struct arena *arena, const struct identity *issuer, const char *name,
                            const char *const *extensions, struct err *err)
{
    SCOPED(identity_release) struct identity made = { X509_new(), EVP_EC_gen("P-256") };
    BIO *out = must_have(BIO_new(BIO_s_mem()));
    char *pem = NULL;
    issuer = issuer ? issuer : &made;
    if (made.certificate && made.key && fill(made.certificate, made.key, name) &&
        X509_set_issuer_name(made.certificate, X509_get_subject_name(issuer->certificate)) &&
        add_extensions(made.certificate, issuer->certificate, extensions) &&
        X509_sign(made.certificate, issuer->key, EVP_sha256()) &&
        PEM_write_bio_X509(out, made.certificate) &&
        PEM_write_bio_PrivateKey(out, made.key, NULL, NULL, 0, NULL, NULL)) {
        long size = BIO_get_mem_data(out, &pem);
        pem = arena_copy(arena, pem, (size_t)size);
    } else {
        err_set(err, ERR_SYSTEM, "OpenSSL cannot make a certificate for '%s'", name);
    }
    BIO_free(out);
    return pem;
}

bool authority_read(struct authority *authority, struct arena *arena, struct span pem,
                    const char *source, struct err *err)
{
    BUF(certificate);
    if (!pin_of_certificate(pem, &authority->pin, &certificate))
        return err_set(
            err, ERR_INVALID,
            "%s holds no certificate; restore it, or remove it and hand out new join strings",
            source);
    authority->pem = span_copy(arena, pem).at;
    authority->certificate = arena_strdup(arena, certificate.at);
    return true;
}

bool authority_make(struct authority *authority, struct arena *arena, struct err *err)
{
    const char *pem = make_pem(arena, NULL, "rnvcc farm CA",
                               STRS("basicConstraints", "critical,CA:TRUE,pathlen:0", "keyUsage",
                                    "critical,keyCertSign", "subjectKeyIdentifier", "hash"),
                               err);
    return pem && authority_read(authority, arena, span_of(pem), "a new CA", err);
}

bool authority_open(struct authority *authority, struct arena *arena, const char *data_dir,
                    struct err *err)
{
    BUF(pem);
    const char *path = path_join(arena, data_dir, AUTHORITY_FILE);
    if (!dir_make(data_dir, 0700, err))
        return false;
    /* A server and a token command may start together. */
    FD(lock, open(data_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return err_errno(err, "cannot lock '%s'", data_dir);
    if (access(path, F_OK) < 0)
        return authority_make(authority, arena, err) &&
               file_save_secret(path, span_of(authority->pem), err);
    return file_read(path, &pem, err) &&
           authority_read(authority, arena, buf_span(&pem), arena_printf(arena, "'%s'", path), err);
}

const char *authority_issue(const struct authority *authority, struct arena *arena,
                            const char *host, struct err *err)
{
    struct in6_addr address;
    BIO *in = must_have(BIO_new_mem_buf(authority->pem, -1));
    SCOPED(identity_release) struct identity ca = { PEM_read_bio_X509(in, NULL, NULL, NULL), NULL };
    ca.key = PEM_read_bio_PrivateKey(in, NULL, NULL, NULL);
    BIO_free(in);
    if (!ca.certificate || !ca.key) {
        err_set(err, ERR_INVALID, "ca.pem lacks the CA's private key");
        return NULL;
    }
    /* Our own clients trust the CA alone; the names are for curl and browsers. */
    bool numeric =
        inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
    const char *names = arena_printf(arena, "DNS:localhost,IP:127.0.0.1,IP:::1,%s:%s",
                                     numeric ? "IP" : "DNS", host);
    return make_pem(arena, &ca, "rnvcc server",
                    STRS("basicConstraints", "critical,CA:FALSE", "extendedKeyUsage", "serverAuth",
                         "authorityKeyIdentifier", "keyid", "subjectAltName", names),
                    err);
}
