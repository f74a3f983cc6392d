#include "shared/redis_tokens.h"
#include "authority.h"
#include "base/file.h"
#include "base/map.h"
#include "base/thread.h"
#include "base/wire.h"
#include <stdlib.h>

#define FACTS "rnvcc:tokens"
#define AUTHORITY "rnvcc:ca"
#define REPLICA_MS "200"

struct redis_tokens {
    struct redis *redis;
    struct tokens *tokens;
    const char *data_dir;
    pthread_mutex_t lock; /* for an exchange */
    /* As they were at the last exchange. */
    _Atomic uint64_t shared_facts, own_facts, failures;
};

/* Later releases may add fields at the end, and earlier ones pass them over. */
static struct span fact_encode(const struct token *token, enum standing standing,
                               struct arena *arena)
{
    BUF(out);
    put_digest(&out, &token->id);
    put_number(&out, standing);
    put_text(&out, token->name);
    put_text(&out, token->team);
    put_number(&out, token->role);
    put_number(&out, token->may_publish);
    put_number(&out, token->may_use_gpus);
    put_number(&out, (uint64_t)token->expires_s);
    put_number(&out, token->quotas.slots);
    put_number(&out, token->quotas.jobs);
    put_number(&out, token->quotas.rate);
    return span_copy(arena, buf_span(&out));
}

static bool fact_decode(struct span bytes, struct token *token)
{
    struct wire in = { bytes, false };
    token->id = get_digest(&in);
    token->standing = get_below(&in, STANDINGS);
    token->name = get_text(&in);
    token->team = get_text(&in);
    token->role = get_below(&in, ROLES);
    token->may_publish = get_number(&in);
    token->may_use_gpus = get_number(&in);
    token->expires_s = (int64_t)get_number(&in);
    token->quotas.slots = get_number(&in);
    token->quotas.jobs = get_number(&in);
    token->quotas.rate = get_number(&in);
    return !in.bad;
}

bool redis_has_authority(struct redis *redis, bool *has_one, struct err *err)
{
    REPLY(count, redis_call(redis, WORDS(WORD("EXISTS"), WORD(AUTHORITY)), err));
    *has_one = count && count->integer;
    return count;
}

static bool share_authority(struct redis *redis, const char *data_dir, struct err *err)
{
    ARENA(arena);
    struct authority own, farms;
    const char *path = path_join(&arena, data_dir, AUTHORITY_FILE);
    bool had_one = file_is_regular(path);
    if (!(had_one ? authority_open(&own, &arena, data_dir, err)
                  : authority_make(&own, &arena, err)) ||
        !redis_do(redis, WORDS(WORD("SETNX"), WORD(AUTHORITY), span_of(own.pem)), err))
        return false;
    REPLY(reply, redis_call(redis, WORDS(WORD("GET"), WORD(AUTHORITY)), err));
    if (!reply || !authority_read(&farms, &arena, reply_span(reply), "Redis's " AUTHORITY, err))
        return false;
    if (!had_one)
        return file_save_secret(path, reply_span(reply), err);
    return digest_equal(&own.pin, &farms.pin) ||
           err_set(
               err, ERR_INVALID,
               "'%s' is not the CA of the farm in this Redis. If this folder's farm is the right "
               "one, stop the other servers and empty Redis; to join the other, use a new folder",
               path);
}

struct redis_tokens *redis_tokens_new(struct redis *redis, struct tokens *tokens,
                                      const char *data_dir)
{
    struct redis_tokens *shared = must_have(calloc(1, sizeof *shared));
    shared->redis = redis;
    shared->tokens = tokens;
    shared->data_dir = data_dir;
    pthread_mutex_init(&shared->lock, NULL);
    return shared;
}

void redis_tokens_free(struct redis_tokens *shared)
{
    free(shared);
}

static bool give_facts(struct redis_tokens *shared, const struct redis_words *command,
                       struct err *err)
{
    /* On one connection, since WAIT speaks of that connection's writes. */
    SCOPED(redis_link_release) struct redis_link *link = redis_connect(shared->redis, err);
    REPLY(added, link ? redis_link_call(link, command, err) : NULL);
    if (added)
        freeReplyObject(
            redis_link_call(link, WORDS(WORD("WAIT"), WORD("1"), WORD(REPLICA_MS)), err));
    return added;
}

static bool exchange(struct redis_tokens *shared, struct err *err)
{
    ARENA(arena);
    struct token_list own = { 0 }, news = { 0 };
    struct map own_facts = { 0 }, shared_facts = { 0 };
    struct redis_words add = { 0 };
    struct token token;
    uint64_t failures = redis_failures(shared->redis), own_count = 0;
    REPLY(facts, redis_call(shared->redis, WORDS(WORD("SMEMBERS"), WORD(FACTS)), err));
    if (!facts || !tokens_list(shared->tokens, &arena, &own, err))
        return false;
    *LIST_ADD(&arena, &add) = WORD("SADD");
    *LIST_ADD(&arena, &add) = WORD(FACTS);
    for (size_t i = 0; i < facts->elements; i++)
        map_put(&arena, &shared_facts, reply_span(facts->element[i]), facts);
    EACH (known, &own)
        for (enum standing standing = 0; standing <= known->standing; standing++, own_count++) {
            struct span fact = fact_encode(known, standing, &arena);
            map_put(&arena, &own_facts, fact, known);
            if (!map_get(&shared_facts, fact))
                *LIST_ADD(&arena, &add) = fact;
        }
    for (size_t i = 0; i < facts->elements; i++)
        if (!map_get(&own_facts, reply_span(facts->element[i])) &&
            fact_decode(reply_span(facts->element[i]), &token))
            *LIST_ADD(&arena, &news) = token;
    if (!tokens_merge(shared->tokens, &news, err) || (add.n > 2 && !give_facts(shared, &add, err)))
        return false;
    shared->shared_facts = facts->elements + add.n - 2;
    shared->own_facts = own_count + news.n;
    shared->failures = failures;
    return true;
}

bool redis_tokens_exchange(struct redis_tokens *shared, struct err *err)
{
    LOCKED(&shared->lock);
    /* First, so that the tokens of two farms are never mixed. */
    return share_authority(shared->redis, shared->data_dir, err) && exchange(shared, err);
}

static bool is_current(struct redis_tokens *shared, bool look_for_own_change, struct err *err)
{
    REPLY(count, redis_call(shared->redis, WORDS(WORD("SCARD"), WORD(FACTS)), err));
    if (count)
        err->code = ERR_NONE;
    return count && (uint64_t)count->integer == shared->shared_facts &&
           redis_failures(shared->redis) == shared->failures &&
           (!look_for_own_change || tokens_count_facts(shared->tokens) == shared->own_facts);
}

bool redis_tokens_refresh(void *context, bool has_own_change, struct err *err)
{
    struct redis_tokens *shared = context;
    if (is_current(shared, has_own_change, err) || err->code)
        return !err->code;
    /* Asked again, since many requests may have seen the same change. */
    LOCKED(&shared->lock);
    if (is_current(shared, has_own_change, err) || err->code)
        return !err->code;
    return share_authority(shared->redis, shared->data_dir, err) && exchange(shared, err);
}
