#include "token_command.h"
#include "authority.h"
#include "base/file.h"
#include "base/options.h"
#include "data_dir.h"
#include "net/join.h"
#include "net/json.h"
#include "shared/queue.h"
#include <signal.h>
#include <time.h>

#define DATA_OPTION(target)                                                                        \
    {                                                                                              \
        "--data", "DIR", "the server's data folder", .text = (target)                              \
    }

static const char *find_url(struct arena *arena, const char *data_dir, struct err *err)
{
    BUF(url);
    if (file_read(path_join(arena, data_dir, URL_FILE), &url, err))
        return span_copy(arena, span_trim(buf_span(&url))).at;
    err_set(err, ERR_NOT_FOUND, "no server has run from '%s' yet; start it first, or give --url",
            data_dir);
    return NULL;
}

/* A server's tokens, up to date with its farm's. */
struct register_of_tokens {
    struct tokens *tokens;
    struct queue queue;
};
#define REGISTER(name) SCOPED(register_release) struct register_of_tokens name = { 0 }

static void register_release(struct register_of_tokens *all)
{
    queue_release(&all->queue);
    tokens_release(&all->tokens);
}

static bool register_open(struct register_of_tokens *all, struct arena *arena, const char *data_dir,
                          struct err *err)
{
    signal(SIGPIPE, SIG_IGN);
    return (all->tokens = tokens_open(data_dir, err)) &&
           queue_open(&all->queue, arena, data_dir, all->tokens, err);
}

static bool register_share(struct register_of_tokens *all, struct err *err)
{
    return !all->queue.redis || redis_tokens_exchange(all->queue.tokens, err);
}

static int create(struct arena *arena, char **argv)
{
    struct token token = { 0 };
    struct join join = { 0 };
    const char *data = NULL, *role = NULL;
    uint64_t days = 0;
    bool no_gpu = false;
    const struct command_spec command = {
        "rnvcc-server token create --data DIR --role client|worker|admin --name NAME",
        "Prints a join string. Its secret is not stored and cannot be shown again.",
        (const struct option_spec[]){
            DATA_OPTION(&data),
            { "--role", "ROLE", "client, worker or admin", .text = &role },
            { "--name", "NAME", "who or what will use it", .text = &token.name },
            { "--team", "TEAM", "a client's team (default), or the only one that a worker serves",
              .text = &token.team },
            { "--publish", NULL, "its builds give the team hits without preprocessing",
              .flag = &token.may_publish },
            { "--no-gpu", NULL, "it may not run code on the farm's GPUs", .flag = &no_gpu },
            { "--days", "N", "it expires after this many days (never)", .number = &days },
            { "--slots", "N", "the most stages that it may have running (any number)",
              .number = &token.quotas.slots },
            { "--jobs", "N", "the most jobs that it may have open at a server (2048)",
              .number = &token.quotas.jobs },
            { "--rate", "N", "the most requests that it may make of a server each second (2000)",
              .number = &token.quotas.rate },
            { "--url", "URL", "where its user reaches the farm (the server's own)",
              .text = &join.url },
            { 0 } },
        OPERANDS_NONE
    };
    struct authority authority;
    struct err err;
    options_parse(arena, &command, argv);
    if (!data || !token.name || (token.role = role_named(role)) == ROLES || days > 1000000)
        options_refuse(&command, "give --data, --name and a --role of client, worker or admin");
    if (!token.team)
        token.team = token.role == ROLE_WORKER ? "" : "default";
    token.may_use_gpus = !no_gpu;
    token.may_publish |= token.role == ROLE_ADMIN;
    token.expires_s = days ? time(NULL) + (int64_t)days * 86400 : 0;
    if (!(join.url || (join.url = find_url(arena, data, &err))) ||
        !join_check_url(join.url, &err) || !authority_open(&authority, arena, data, &err))
        return err_report(&err);
    REGISTER(all);
    struct digest_hex secret = join_new_secret();
    if (!register_open(&all, arena, data, &err) ||
        !tokens_add(all.tokens, &token, secret.text, &err) || !register_share(&all, &err))
        return err_report(&err);
    if (!file_is_regular(path_join(arena, data, UNPINNED_FILE)))
        join.pin = authority.pin;
    join.secret = secret.text;
    puts(join_format(arena, &join));
    return 0;
}

static const char *state_of(const struct token *token)
{
    if (token->standing != STANDING_GOOD)
        return token->standing == STANDING_REVOKED ? "revoked" : "distrusted";
    return token_has_expired(token) ? "expired" : "valid";
}

static int list(struct arena *arena, char **argv)
{
    const char *data = NULL;
    bool as_json = false;
    const struct command_spec command = {
        "rnvcc-server token list --data DIR [--json]", "Lists the tokens, without their secrets.",
        (const struct option_spec[]){
            DATA_OPTION(&data), { "--json", NULL, "print JSON", .flag = &as_json }, { 0 } },
        OPERANDS_NONE
    };
    struct token_list all = { 0 };
    struct err err;
    options_parse(arena, &command, argv);
    if (!data)
        options_refuse(&command, "give --data");
    REGISTER(known);
    if (!register_open(&known, arena, data, &err) || !tokens_list(known.tokens, arena, &all, &err))
        return err_report(&err);
    JSON(rows, json_array());
    EACH (token, &all) {
        json_array_append_new(
            rows,
            json_pack("{s:o,s:s,s:s,s:s,s:b,s:b,s:I,s:I,s:I,s:I}", "name", json_text(token->name),
                      "team", token->team, "role", role_name(token->role), "state", state_of(token),
                      "publish", token->may_publish, "gpu", token->may_use_gpus, "expires",
                      (json_int_t)token->expires_s, "slots", (json_int_t)token->quotas.slots,
                      "jobs", (json_int_t)token->quotas.jobs, "rate",
                      (json_int_t)token->quotas.rate));
        if (!as_json)
            printf("%-24s %-16s %-7s %-10s%s%s\n", token->name, token->team, role_name(token->role),
                   state_of(token), token->may_publish ? " publish" : "",
                   token->may_use_gpus ? "" : " no-gpu");
    }
    if (as_json)
        json_print(rows);
    return 0;
}

static int revoke_named(struct arena *arena, char **argv)
{
    const char *data = NULL, *name = NULL;
    bool drop_results = false;
    const struct command_spec command = {
        "rnvcc-server token revoke --data DIR --name NAME",
        "Revokes every token of that name, from its next request on.",
        (const struct option_spec[]){
            DATA_OPTION(&data),
            { "--name", "NAME", "the token's name", .text = &name },
            { "--drop-results", NULL, "never reuse what its workers made", .flag = &drop_results },
            { 0 } },
        OPERANDS_NONE
    };
    struct err err;
    options_parse(arena, &command, argv);
    if (!data || !name)
        options_refuse(&command, "give --data and --name");
    REGISTER(all);
    /* Even with Redis out of reach it holds here, and the server passes it on when it can. */
    if ((!register_open(&all, arena, data, &err) && !all.queue.redis) ||
        !tokens_revoke(all.tokens, name, drop_results ? STANDING_DISTRUSTED : STANDING_REVOKED,
                       &err))
        return err_report(&err);
    if (register_share(&all, &err))
        return 0;
    err_wrap(&err, "it is revoked at this server, but the others have yet to hear of it");
    return err_report(&err);
}

int token_command(char **argv)
{
    ARENA(arena);
    const struct command_spec command = {
        "rnvcc-server token create|list|revoke --data DIR ...",
        "Manages the farm's tokens. Each action has its own --help.", NULL, OPERANDS_NONE
    };
    if (text_is(argv[0], "create"))
        return create(&arena, argv + 1);
    if (text_is(argv[0], "list"))
        return list(&arena, argv + 1);
    if (text_is(argv[0], "revoke"))
        return revoke_named(&arena, argv + 1);
    options_parse(&arena, &command, argv);
    options_refuse(&command, "name an action");
}
