#include "shared/s3.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/env.h"
#include "base/thread.h"
#include "net/protocol.h"
#include <curl/curl.h>
#include <stdlib.h>

#define SAFE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
enum { ATTEMPTS = 3, RETRY_MS = 100, CONNECT_MS = 2000, STALL_S = 3, MOST_IDLE = 64 };

struct s3 {
    struct arena arena;
    const char *name, *base, *signing, *key_id, *secret, *session_header, *ca_file;
    pthread_mutex_t lock;
    CURL *idle[MOST_IDLE];
    size_t idle_count;
};

struct transfer {
    const char *key;
    const struct span *upload; /* NULL for a download */
    struct buf *reply;
};

static CURL *take_handle(struct s3 *s3)
{
    LOCKED(&s3->lock);
    return s3->idle_count ? s3->idle[--s3->idle_count] : must_have(curl_easy_init());
}

static void return_handle(struct s3 *s3, CURL *easy)
{
    curl_easy_reset(easy);
    LOCKED(&s3->lock);
    if (s3->idle_count < MOST_IDLE)
        s3->idle[s3->idle_count++] = easy;
    else
        curl_easy_cleanup(easy);
}

static size_t receive(char *bytes, size_t size, size_t count, void *context)
{
    struct buf *reply = context;
    buf_add(reply, bytes, size * count);
    return reply->n <= (size_t)2 * MOST_MESSAGE_BYTES ? size * count : 0;
}

static struct curl_slist *list_headers(const struct s3 *s3, const struct transfer *transfer)
{
    ARENA(arena);
    struct digest digest = digest_of(transfer->upload ? *transfer->upload : span_of(""));
    /* AWS requires it, and libcurl does not always add it. */
    struct curl_slist *headers = curl_slist_append(
        NULL, arena_printf(&arena, "x-amz-content-sha256: %s", digest_hex(&digest).text));
    if (s3->session_header)
        headers = curl_slist_append(headers, s3->session_header);
    return transfer->upload ? curl_slist_append(headers, "Content-Type: application/octet-stream")
                            : headers;
}

static CURLcode perform(struct s3 *s3, const struct transfer *transfer, long *status)
{
    ARENA(arena);
    CURL *easy = take_handle(s3);
    struct curl_slist *headers = list_headers(s3, transfer);
    if (transfer->upload) {
        curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, "PUT");
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, transfer->upload->at);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)transfer->upload->n);
    }
    if (s3->ca_file)
        curl_easy_setopt(easy, CURLOPT_CAINFO, s3->ca_file);
    curl_easy_setopt(easy, CURLOPT_URL, arena_printf(&arena, "%s/%s", s3->base, transfer->key));
    curl_easy_setopt(easy, CURLOPT_AWS_SIGV4, s3->signing);
    curl_easy_setopt(easy, CURLOPT_USERNAME, s3->key_id);
    curl_easy_setopt(easy, CURLOPT_PASSWORD, s3->secret);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer->reply);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MS);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, (long)STALL_S);
    transfer->reply->n = 0;
    CURLcode code = curl_easy_perform(easy);
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, status);
    return_handle(s3, easy);
    curl_slist_free_all(headers);
    return code;
}

static bool explain(const struct s3 *s3, const struct transfer *transfer, long status,
                    struct err *err)
{
    const char *code = strstr(transfer->reply->n ? transfer->reply->at : "", "<Code>");
    code = code ? code + strlen("<Code>") : "";
    /* Without the right to list, a missing key is refused too; s3_open has shown that we may read.
     */
    bool is_missing = !transfer->upload && (status == 404 || text_starts(code, "AccessDenied<"));
    return err_set(err, is_missing ? ERR_MISSING : ERR_UNREACHABLE,
                   "%s answered with HTTP status %ld %.*s", s3->name, status,
                   (int)strspn(code, SAFE) % 64, code);
}

static bool request(struct s3 *s3, const struct transfer *transfer, struct err *err)
{
    for (int attempt = 1;; attempt++) {
        long status = 0;
        CURLcode code = perform(s3, transfer, &status);
        if (!code && status == 200)
            return true;
        /* S3 asks that its 5xx answers be tried again. A stall has taken long enough. */
        bool may_pass = code ? code != CURLE_OPERATION_TIMEDOUT : status >= 500;
        if (!may_pass || attempt == ATTEMPTS)
            return code ? err_set(err, ERR_UNREACHABLE, "cannot reach %s: %s", s3->name,
                                  curl_easy_strerror(code))
                        : explain(s3, transfer, status, err);
        clock_sleep_ms((int64_t)RETRY_MS * attempt);
    }
}

bool s3_put(struct s3 *s3, const char *key, struct span bytes, struct err *err)
{
    BUF(reply);
    return request(s3, &(struct transfer){ key, &bytes, &reply }, err);
}

bool s3_get(struct s3 *s3, const char *key, struct buf *out, struct err *err)
{
    return request(s3, &(struct transfer){ key, NULL, out }, err);
}

/* A secret that was saved with a newline works too. */
static const char *variable(struct arena *arena, const char *name)
{
    return env_value(name) ? span_copy(arena, span_trim(span_of(env_value(name)))).at : NULL;
}

static const char *without_last_slash(struct arena *arena, const char *text)
{
    return arena_copy(arena, text, strlen(text) - text_ends(text, "/"));
}

static bool configure(struct s3 *s3, const char *url, struct err *err)
{
    struct arena *arena = &s3->arena;
    s3->name = without_last_slash(arena, span_copy(arena, span_trim(span_of(url))).at);
    const char *path = text_starts(s3->name, "s3://") ? s3->name + strlen("s3://") : "";
    int bucket = (int)strcspn(path, "/");
    if (!bucket || path[strspn(path, SAFE)])
        return err_set(err, ERR_INVALID,
                       "a store's URL is s3://BUCKET[/PREFIX], in letters, digits and \"/._-\"");
    const char *region = variable(arena, "AWS_REGION") ?: variable(arena, "AWS_DEFAULT_REGION") ?: "us-east-1";
    const char *endpoint =
        variable(arena, "AWS_ENDPOINT_URL_S3") ?: variable(arena, "AWS_ENDPOINT_URL");
    const char *session = variable(arena, "AWS_SESSION_TOKEN");
    /* AWS's certificates do not cover a bucket with a dot in its name as a host. */
    if (!endpoint && memchr(path, '.', (size_t)bucket))
        endpoint = arena_printf(arena, "https://s3.%s.amazonaws.com", region);
    s3->base = endpoint ? arena_printf(arena, "%s/%s", without_last_slash(arena, endpoint), path)
                        : arena_printf(arena, "https://%.*s.s3.%s.amazonaws.com%s", bucket, path,
                                       region, path + bucket);
    s3->signing = arena_printf(arena, "aws:amz:%s:s3", region);
    s3->session_header = session ? arena_printf(arena, "x-amz-security-token: %s", session) : NULL;
    s3->ca_file = variable(arena, "AWS_CA_BUNDLE") ?: variable(arena, "SSL_CERT_FILE");
    s3->key_id = variable(arena, "AWS_ACCESS_KEY_ID");
    s3->secret = variable(arena, "AWS_SECRET_ACCESS_KEY");
    return (s3->key_id && s3->secret) ||
           err_set(err, ERR_INVALID, "%s needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                   s3->name);
}

struct s3 *s3_open(const char *url, struct err *err)
{
    BUF(probe);
    struct s3 *s3 = must_have(calloc(1, sizeof *s3));
    pthread_mutex_init(&s3->lock, NULL);
    curl_global_init(CURL_GLOBAL_DEFAULT);
    if (configure(s3, url, err) && s3_put(s3, "probe", span_of("rnvcc\n"), err) &&
        s3_get(s3, "probe", &probe, err))
        return s3;
    s3_free(s3);
    return NULL;
}

void s3_free(struct s3 *s3)
{
    while (s3->idle_count)
        curl_easy_cleanup(s3->idle[--s3->idle_count]);
    arena_release(&s3->arena);
    free(s3);
}

const char *s3_name(const struct s3 *s3)
{
    return s3->name;
}
