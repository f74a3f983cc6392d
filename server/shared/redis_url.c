#include "shared/redis_url.h"
#include <curl/curl.h>
#include <stdlib.h>

enum { REDIS_PORT = 6379, SENTINEL_PORT = 26379 };

static bool is_number(const char *text, size_t most_digits)
{
    size_t n = strlen(text);
    return n && n <= most_digits && strspn(text, "0123456789") == n;
}

/* NULL if it is empty. */
static const char *unescape(struct arena *arena, const char *text)
{
    char *plain = must_have(curl_easy_unescape(NULL, text, 0, NULL));
    const char *copy = *plain ? arena_strdup(arena, plain) : NULL;
    curl_free(plain);
    return copy;
}

static bool read_address(char *text, struct redis_address *address)
{
    char *end = *text == '[' ? strchr(text, ']') : text + strcspn(text, ":");
    if (!end)
        return false;
    const char *port = end + (*end == ']');
    if (*port && (*port != ':' || !is_number(port + 1, 5)))
        return false;
    if (*port)
        address->port = (int)strtol(port + 1, NULL, 10);
    address->host = text + (*text == '[');
    *end = '\0';
    return *address->host && address->port > 0 && address->port <= UINT16_MAX;
}

static char *read_credentials(char *text, struct arena *arena, struct redis_url *url)
{
    char *end = strrchr(text, '@');
    if (!end)
        return text;
    *end = '\0';
    char *colon = strchr(text, ':');
    if (colon) {
        *colon = '\0';
        url->password = unescape(arena, colon + 1);
    }
    url->user = unescape(arena, text);
    return end + 1;
}

bool redis_url_parse(const char *text, struct arena *arena, struct redis_url *url, struct err *err)
{
    text = span_copy(arena, span_trim(span_without_bom(span_of(text)))).at;
    bool has_sentinels = text_matches(text, STRS("redis+sentinel://*", "rediss+sentinel://*"));
    if (!has_sentinels && !text_matches(text, STRS("redis://*", "rediss://*")))
        return err_set(err, ERR_INVALID,
                       "a queue's URL starts with redis://, rediss://, redis+sentinel:// or "
                       "rediss+sentinel://");
    *url = (struct redis_url){ .uses_tls = text_starts(text, "rediss") };
    char *rest = read_credentials(arena_strdup(arena, strchr(text, '/') + 2), arena, url);
    struct strs parts = strs_split(arena, rest, '/'), hosts = strs_split(arena, parts.at[0], ',');
    parts.n -= parts.n > 1 && !*parts.at[parts.n - 1];
    size_t used = 1 + has_sentinels;
    if (parts.n < used || (has_sentinels && !(url->master = unescape(arena, parts.at[1]))))
        return err_set(err, ERR_INVALID,
                       "a queue's URL names the master after its sentinels, as "
                       "in redis+sentinel://one:26379,two:26379/mymaster");
    url->database = parts.n > used ? parts.at[used] : "0";
    if (parts.n > used + 1 || !is_number(url->database, 5))
        return err_set(err, ERR_INVALID, "only a database's number may end a queue's URL");
    EACH (host, &hosts) {
        struct redis_address *address = LIST_ADD(arena, &url->addresses);
        address->port = has_sentinels ? SENTINEL_PORT : REDIS_PORT;
        if (!read_address(arena_strdup(arena, *host), address) || (hosts.n > 1 && !has_sentinels))
            return err_set(err, ERR_INVALID,
                           "a queue's URL has one HOST:PORT, or one for each sentinel");
    }
    return true;
}
