/* tokens.h: who may use the farm. Only digests of secrets are stored, in tokens.db.
 * A change made by another process holds from the next request on. Safe to share between threads.
 */
#pragma once
#include "base/digest.h"
#include "base/err.h"

enum role { ROLE_CLIENT, ROLE_WORKER, ROLE_ADMIN, ROLES };
const char *role_name(enum role role);
/* ROLES if there is none of that name. */
enum role role_named(const char *name);

enum { LONGEST_TEAM = 64 };

struct token {
    const char *name;
    const char *team; /* "" for a worker that serves every team */
    enum role role;
    bool may_publish, may_use_gpus, is_revoked;
    int64_t expires_s; /* since 1970; 0 for never */
    struct digest id;  /* of the secret */
};
struct token_list LIST_OF(struct token);

struct tokens *tokens_open(const char *data_dir, struct err *err);
void tokens_release(struct tokens **tokens);
bool tokens_add(struct tokens *tokens, const struct token *token, const char *secret,
                struct err *err);
/* Revokes every token of that name. */
bool tokens_revoke(struct tokens *tokens, const char *name, struct err *err);
bool tokens_list(struct tokens *tokens, struct arena *arena, struct token_list *list,
                 struct err *err);
/* Fails with ERR_TOKEN if the secret is unknown, revoked or expired. */
bool tokens_check(struct tokens *tokens, const char *secret, struct arena *arena,
                  struct token *token, struct err *err);
