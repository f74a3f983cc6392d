/* redis_url.h: where a farm's Redis or Valkey is.
 *   redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]
 *   redis[s]+sentinel://[[USER]:PASSWORD@]HOST[:PORT][,HOST[:PORT]...]/MASTER[/DATABASE] */
#pragma once
#include "base/err.h"
#include "base/text.h"

struct redis_address {
    const char *host;
    int port;
};

struct redis_url {
    bool uses_tls;
    const char *user, *password; /* NULL if not given */
    const char *master;          /* NULL unless the addresses are sentinels' */
    const char *database;
    struct LIST_OF(struct redis_address) addresses;
};

/* An error never repeats the text. */
bool redis_url_parse(const char *text, struct arena *arena, struct redis_url *url, struct err *err);
