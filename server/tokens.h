/* tokens.h: who may use the farm. Only digests of secrets are stored, in tokens.db.
 * A change made by another process holds from the next request on. Safe to share between threads.
 */
#pragma once
#include "base/digest.h"
#include "base/err.h"

/* These numbers are stored: append only. */
enum role { ROLE_CLIENT, ROLE_WORKER, ROLE_ADMIN, ROLES };
const char *role_name(enum role role);
/* ROLES if there is none of that name. */
enum role role_named(const char *name);

/* It only ever rises. A distrusted token is revoked, and what its workers made is not reused. */
enum standing { STANDING_GOOD, STANDING_REVOKED, STANDING_DISTRUSTED, STANDINGS };

enum { LONGEST_TEAM = 64, LONGEST_TOKEN_NAME = 200 };

struct token {
    const char *name;
    const char *team; /* "" for a worker that serves every team */
    enum role role;
    bool may_publish, may_use_gpus;
    enum standing standing;
    int64_t expires_s; /* since 1970; 0 for never */
    struct digest id;  /* of the secret */
    /* Stages at once in the farm; jobs at once and requests a second at each server. 0 for the
     * default. */
    struct {
        uint64_t slots, jobs, rate;
    } quotas;
};
struct token_list LIST_OF(struct token);
bool token_has_expired(const struct token *token);

struct tokens *tokens_open(const char *data_dir, struct err *err);
void tokens_release(struct tokens **tokens);
/* Brings in the changes of other servers, before each check and after each addition. A failure
 * other than ERR_UNREACHABLE means that there is a change which could not be brought in. */
typedef bool tokens_refresher(void *context, bool has_own_change, struct err *err);
void tokens_share(struct tokens *tokens, tokens_refresher *refresh, void *context);
bool tokens_refresh(struct tokens *tokens, bool has_own_change, struct err *err);

bool tokens_add(struct tokens *tokens, const struct token *token, const char *secret,
                struct err *err);
/* Adds those that are new, and raises the standing of the others. */
bool tokens_merge(struct tokens *tokens, const struct token_list *list, struct err *err);
/* Raises the standing of every token of that name. */
bool tokens_revoke(struct tokens *tokens, const char *name, enum standing standing,
                   struct err *err);
bool tokens_list(struct tokens *tokens, struct arena *arena, struct token_list *list,
                 struct err *err);
/* Grows with every change. */
uint64_t tokens_count_facts(struct tokens *tokens);
/* Fails with ERR_TOKEN if the secret is unknown, revoked or expired, and with ERR_UNREACHABLE if
 * this server cannot know. */
bool tokens_check(struct tokens *tokens, const char *secret, struct arena *arena,
                  struct token *token, struct err *err);
/* How many tokens of that name, or of any if it is NULL, are distrusted. */
uint64_t tokens_count_distrusted(struct tokens *tokens, const char *name);
