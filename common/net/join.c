#include "net/join.h"
#include <ctype.h>
#include <sys/random.h>

#define TAG "rnvcc1"
#define NO_PIN "system"

bool join_check_url(const char *url, struct err *err)
{
    if (!text_starts(url, "https://") || strchr("/:", url[strlen("https://")]) ||
        strpbrk(url, ",@?# \t\r\n"))
        return err_set(err, ERR_INVALID, "a farm's URL has the form https://HOST:PORT");
    return true;
}

bool join_parse(struct span text, struct arena *arena, struct join *join, struct err *err)
{
    struct digest secret;
    text = span_without_bom(text);
    char *compact = arena_alloc(arena, text.n + 1);
    for (size_t i = 0, n = 0; i < text.n; i++)
        if (!isspace((unsigned char)text.at[i]) && !strchr("\"'", text.at[i]))
            compact[n++] = text.at[i];
    struct strs parts = strs_split(arena, compact, ',');
    if (!text_is(parts.at[0], TAG))
        return err_set(err, ERR_INVALID,
                       "a join string starts with '" TAG
                       ",': get one from 'rnvcc-server token create'");
    join->pin = (struct digest){ 0 };
    if (parts.n != 4 || !(text_is(parts.at[2], NO_PIN) || digest_parse(parts.at[2], &join->pin)) ||
        !digest_parse(parts.at[3], &secret))
        return err_set(err, ERR_INVALID,
                       "the join string is cut short or altered: it has a URL and two groups of 64 "
                       "hexadecimal digits, between commas");
    join->url = parts.at[1];
    while (text_ends(join->url, "/"))
        join->url = arena_copy(arena, join->url, strlen(join->url) - 1);
    join->secret = parts.at[3];
    return join_check_url(join->url, err);
}

char *join_format(struct arena *arena, const struct join *join)
{
    return arena_printf(arena, TAG ",%s,%s,%s", join->url,
                        digest_is_set(&join->pin) ? digest_hex(&join->pin).text : NO_PIN,
                        join->secret);
}

struct digest_hex join_new_secret(void)
{
    struct digest bits;
    if (getentropy(&bits, sizeof bits) < 0)
        must_have(NULL);
    return digest_hex(&bits);
}
