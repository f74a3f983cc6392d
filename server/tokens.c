#include "tokens.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "net/protocol.h"
#include <fcntl.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <time.h>

#define COLUMNS                                                                                    \
    "name, team, role, may_publish, may_use_gpus, standing, expires_s, id, most_slots, "           \
    "most_jobs, most_rate"

/* Each takes tokens.db from one user_version to the next. */
static const char *const migrations[] = {
    "CREATE TABLE tokens (name TEXT, team TEXT, role TEXT, may_publish INTEGER, may_use_gpus "
    "INTEGER, is_revoked INTEGER, expires_s INTEGER, id BLOB PRIMARY KEY); PRAGMA user_version = 1",
    "ALTER TABLE tokens RENAME is_revoked TO standing; ALTER TABLE tokens ADD most_slots INTEGER; "
    "ALTER TABLE tokens ADD most_jobs INTEGER; ALTER TABLE tokens ADD most_rate INTEGER; "
    "CREATE INDEX by_standing ON tokens (standing, name); PRAGMA user_version = 2",
};

struct tokens {
    pthread_mutex_t lock;
    sqlite3 *db;
    sqlite3_stmt *find, *count_distrusted;
    tokens_refresher *refresh;
    _Atomic int64_t refreshed_ms;
    void *refresh_context;
};

const char *role_name(enum role role)
{
    return (const char *[]){ "client", "worker", "admin", "unknown" }[role];
}

enum role role_named(const char *name)
{
    enum role role = 0;
    while (role < ROLES && !text_is(name, role_name(role)))
        role++;
    return role;
}

bool token_has_expired(const struct token *token)
{
    return token->expires_s && token->expires_s <= time(NULL);
}

static bool failed(struct tokens *tokens, struct err *err)
{
    return err_set(err, ERR_SYSTEM, "cannot use tokens.db: %s", sqlite3_errmsg(tokens->db));
}

static void statement_release(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
}
#define STATEMENT(name, tokens, sql)                                                               \
    SCOPED(statement_release) sqlite3_stmt *name = NULL;                                           \
    sqlite3_prepare_v2((tokens)->db, sql, -1, &(name), NULL)

static bool run_sql(struct tokens *tokens, const char *sql, struct err *err)
{
    return !sqlite3_exec(tokens->db, sql, NULL, NULL, NULL) || failed(tokens, err);
}

/* A count that cannot be read is as large as can be. */
static uint64_t read_count(sqlite3_stmt *query)
{
    uint64_t count =
        sqlite3_step(query) == SQLITE_ROW ? (uint64_t)sqlite3_column_int64(query, 0) : UINT64_MAX;
    sqlite3_reset(query);
    return count;
}

static bool migrate(struct tokens *tokens, struct err *err)
{
    if (!run_sql(tokens, "BEGIN IMMEDIATE", err))
        return false;
    STATEMENT(query, tokens, "PRAGMA user_version");
    uint64_t version = read_count(query);
    if (version > COUNT(migrations))
        return err_set(err, ERR_VERSION, "tokens.db comes from a newer release of rnvcc-server");
    while (version < COUNT(migrations))
        if (!run_sql(tokens, migrations[version++], err))
            return false;
    return run_sql(tokens, "COMMIT", err);
}

static bool prepare(struct tokens *tokens, const char *path, struct err *err)
{
    /* Made here, because SQLite would let others read it. Closed before SQLite locks it. */
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return err_errno(err, "cannot open '%s'", path);
    fd_close(&fd);
    if (sqlite3_open(path, &tokens->db) || sqlite3_busy_timeout(tokens->db, 5000))
        return failed(tokens, err);
    if (!migrate(tokens, err))
        return false;
    if (sqlite3_prepare_v2(tokens->db, "SELECT " COLUMNS " FROM tokens WHERE id = ?", -1,
                           &tokens->find, NULL) ||
        sqlite3_prepare_v2(
            tokens->db, "SELECT count(*) FROM tokens WHERE standing = ? AND name = ifnull(?, name)",
            -1, &tokens->count_distrusted, NULL))
        return failed(tokens, err);
    return true;
}

struct tokens *tokens_open(const char *data_dir, struct err *err)
{
    ARENA(arena);
    struct tokens *tokens = must_have(calloc(1, sizeof *tokens));
    pthread_mutex_init(&tokens->lock, NULL);
    if (!prepare(tokens, path_join(&arena, data_dir, "tokens.db"), err))
        tokens_release(&tokens);
    return tokens;
}

void tokens_release(struct tokens **tokens)
{
    if (!*tokens)
        return;
    sqlite3_finalize((*tokens)->find);
    sqlite3_finalize((*tokens)->count_distrusted);
    sqlite3_close((*tokens)->db);
    free(*tokens);
    *tokens = NULL;
}

/* A team's name becomes a directory's. */
static bool is_team_name(const char *name)
{
    size_t n = strlen(name);
    return n && n <= LONGEST_TEAM && strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_") == n;
}

void tokens_share(struct tokens *tokens, tokens_refresher *refresh, void *context)
{
    tokens->refresh = refresh;
    tokens->refresh_context = context;
    tokens->refreshed_ms = clock_ms();
}

bool tokens_refresh(struct tokens *tokens, bool has_own_change, struct err *err)
{
    if (tokens->refresh && !tokens->refresh(tokens->refresh_context, has_own_change, err))
        return false;
    tokens->refreshed_ms = clock_ms();
    return true;
}

static bool merge_one(struct tokens *tokens, const struct token *token, struct err *err)
{
    if (!is_team_name(token->team) && (*token->team || token->role != ROLE_WORKER))
        return err_set(err, ERR_INVALID, "a team's name has 1 to %d of a-z, 0-9, '-' and '_'",
                       LONGEST_TEAM);
    STATEMENT(insert, tokens,
              "INSERT INTO tokens (" COLUMNS ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
              "ON CONFLICT (id) DO UPDATE SET standing = max(standing, excluded.standing)");
    sqlite3_bind_text(insert, 1, token->name, -1, NULL);
    sqlite3_bind_text(insert, 2, token->team, -1, NULL);
    sqlite3_bind_text(insert, 3, role_name(token->role), -1, NULL);
    sqlite3_bind_int(insert, 4, token->may_publish);
    sqlite3_bind_int(insert, 5, token->may_use_gpus);
    sqlite3_bind_int(insert, 6, (int)token->standing);
    sqlite3_bind_int64(insert, 7, token->expires_s);
    sqlite3_bind_blob(insert, 8, token->id.bytes, sizeof token->id.bytes, NULL);
    sqlite3_bind_int64(insert, 9, (int64_t)token->quotas.slots);
    sqlite3_bind_int64(insert, 10, (int64_t)token->quotas.jobs);
    sqlite3_bind_int64(insert, 11, (int64_t)token->quotas.rate);
    return sqlite3_step(insert) == SQLITE_DONE || failed(tokens, err);
}

bool tokens_merge(struct tokens *tokens, const struct token_list *list, struct err *err)
{
    if (!list->n)
        return true;
    LOCKED(&tokens->lock);
    bool ok = run_sql(tokens, "BEGIN IMMEDIATE", err);
    EACH (token, list)
        ok = ok && merge_one(tokens, token, err);
    if (ok && run_sql(tokens, "COMMIT", err))
        return true;
    sqlite3_exec(tokens->db, "ROLLBACK", NULL, NULL, NULL);
    return false;
}

bool tokens_add(struct tokens *tokens, const struct token *token, const char *secret,
                struct err *err)
{
    struct token added = *token;
    added.id = digest_of(span_of(secret));
    if (!*token->name || strlen(token->name) > LONGEST_TOKEN_NAME)
        return err_set(err, ERR_INVALID, "a token's name has 1 to %d bytes", LONGEST_TOKEN_NAME);
    if (tokens_count_distrusted(tokens, token->name))
        return err_set(err, ERR_INVALID,
                       "results made under the name '%s' are dropped; choose another name",
                       token->name);
    if (!tokens_merge(tokens, &(struct token_list){ &added, 1, 1 }, err))
        return false;
    /* If that fails, a later refresh passes it on. */
    tokens_refresh(tokens, true, err);
    return true;
}

bool tokens_revoke(struct tokens *tokens, const char *name, enum standing standing, struct err *err)
{
    LOCKED(&tokens->lock);
    STATEMENT(update, tokens, "UPDATE tokens SET standing = max(standing, ?) WHERE name = ?");
    sqlite3_bind_int(update, 1, (int)standing);
    sqlite3_bind_text(update, 2, name, -1, NULL);
    if (sqlite3_step(update) != SQLITE_DONE)
        return failed(tokens, err);
    return sqlite3_changes(tokens->db) ||
           err_set(err, ERR_NOT_FOUND, "no token is named '%s'; 'token list' shows them", name);
}

uint64_t tokens_count_facts(struct tokens *tokens)
{
    LOCKED(&tokens->lock);
    STATEMENT(count, tokens, "SELECT total(standing + 1) FROM tokens");
    return read_count(count);
}

uint64_t tokens_count_distrusted(struct tokens *tokens, const char *name)
{
    LOCKED(&tokens->lock);
    sqlite3_bind_int(tokens->count_distrusted, 1, STANDING_DISTRUSTED);
    sqlite3_bind_text(tokens->count_distrusted, 2, name, -1, NULL);
    return read_count(tokens->count_distrusted);
}

static const char *column_text(sqlite3_stmt *row, int column, struct arena *arena)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return arena_strdup(arena, text ? text : "");
}

static struct token read_token(sqlite3_stmt *row, struct arena *arena)
{
    struct token token = { .name = column_text(row, 0, arena),
                           .team = column_text(row, 1, arena),
                           .role = role_named(column_text(row, 2, arena)),
                           .may_publish = sqlite3_column_int(row, 3),
                           .may_use_gpus = sqlite3_column_int(row, 4),
                           .standing = (enum standing)sqlite3_column_int(row, 5),
                           .expires_s = sqlite3_column_int64(row, 6),
                           .quotas = { (uint64_t)sqlite3_column_int64(row, 8),
                                       (uint64_t)sqlite3_column_int64(row, 9),
                                       (uint64_t)sqlite3_column_int64(row, 10) } };
    if (sqlite3_column_bytes(row, 7) == sizeof token.id)
        memcpy(&token.id, sqlite3_column_blob(row, 7), sizeof token.id);
    return token;
}

bool tokens_list(struct tokens *tokens, struct arena *arena, struct token_list *list,
                 struct err *err)
{
    LOCKED(&tokens->lock);
    STATEMENT(rows, tokens, "SELECT " COLUMNS " FROM tokens ORDER BY team, name");
    int step;
    while ((step = sqlite3_step(rows)) == SQLITE_ROW)
        *LIST_ADD(arena, list) = read_token(rows, arena);
    return step == SQLITE_DONE || failed(tokens, err);
}

bool tokens_check(struct tokens *tokens, const char *secret, struct arena *arena,
                  struct token *token, struct err *err)
{
    struct digest id = digest_of(span_of(secret));
    struct err stale = { 0 };
    bool is_fresh = tokens_refresh(tokens, false, &stale);
    LOCKED(&tokens->lock);
    sqlite3_bind_blob(tokens->find, 1, id.bytes, sizeof id.bytes, NULL);
    int step = sqlite3_step(tokens->find);
    if (step == SQLITE_ROW)
        *token = read_token(tokens->find, arena);
    sqlite3_reset(tokens->find);
    bool may_go_on = step == SQLITE_ROW && stale.code == ERR_UNREACHABLE &&
                     clock_ms() - tokens->refreshed_ms < SILENCE_MS;
    if (!is_fresh && !may_go_on)
        return err_set(err, ERR_UNREACHABLE, "the server cannot check tokens: %s", stale.text);
    if (step == SQLITE_DONE)
        return err_set(err, ERR_TOKEN, "the farm does not know this token; get a new join string");
    if (step != SQLITE_ROW)
        return failed(tokens, err);
    if (token->standing != STANDING_GOOD)
        return err_set(err, ERR_TOKEN, "the token '%s' was revoked", token->name);
    if (token_has_expired(token))
        return err_set(err, ERR_TOKEN, "the token '%s' has expired", token->name);
    return true;
}
