/* A new join string, from the page. It is never worth more than the token that asks for it: it has
 * that token's team, which a worker then serves alone, its right to GPUs and its expiry. */
#include "dashboard/endpoints.h"
#include "net/log.h"

enum { LONGEST_NAME = 64 };

static bool read_token(struct request *request, struct token *token, struct err *err)
{
    const char *role, *name;
    json_error_t error;
    JSON(body, json_loadb(request->in.rest.at, request->in.rest.n, 0, &error));
    if (!body ||
        json_unpack_ex(body, &error, JSON_STRICT, "{s:s,s:s}", "role", &role, "name", &name))
        return err_set(err, ERR_INVALID, "give a JSON object with a role and a name: %s",
                       error.text);
    struct span trimmed = span_trim(span_of(name));
    *token = request->token;
    token->name = span_copy(&request->arena, trimmed).at;
    token->role = role_named(role);
    token->may_publish = false;
    if (token->role != ROLE_CLIENT && token->role != ROLE_WORKER)
        return err_set(err, ERR_INVALID, "the role is client or worker");
    bool is_plain = trimmed.n && trimmed.n <= LONGEST_NAME;
    for (const char *at = token->name; *at; at++)
        is_plain &= (unsigned char)*at >= ' ' && *at != '\177';
    return is_plain || err_set(err, ERR_INVALID,
                               "a name has 1 to %d bytes and no control character", LONGEST_NAME);
}

bool invite_create(struct request *request, struct err *err)
{
    const struct server *server = request->context;
    struct digest_hex secret = join_new_secret();
    struct join join = server->join;
    struct token token = { 0 };
    if (request->token.role != ROLE_ADMIN)
        return err_set(err, ERR_FORBIDDEN, "only a token with the role admin may make others");
    if (!read_token(request, &token, err) || !tokens_add(server->tokens, &token, secret.text, err))
        return false;
    LOG("token-created", "name", token.name, "role", role_name(token.role), "team", token.team,
        "by", request->token.name);
    join.secret = secret.text;
    strs_add_all(&request->arena, &request->headers, STRS("Cache-Control", "no-store"));
    request->json = json_pack("{s:o}", "join", json_text(join_format(&request->arena, &join)));
    return true;
}
