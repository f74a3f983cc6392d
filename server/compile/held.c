#include "compile/held.h"
#include "base/clock.h"
#include "base/thread.h"
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#define RECORDS "posts"
#define CANCELS "cancels"
enum {
    MOST_HELD = 2048,
    MOST_HELD_FOR_TOKEN = 256,
    /* A post whose record has not been renewed for this long has lost its server. */
    LEASE_MS = 30000,
    RENEW_MS = 10000,
    /* How often the store is asked what another server has done. */
    CANCEL_CHECK_MS = 2000,
    END_CHECK_MS = 500,
};

/* A post's thread, or a request that waits for a post. */
struct holder {
    LIST_ENTRY(holder) link;
    const char *id;
    int wake;
    struct digest token;
    _Atomic bool is_cancelled;
};
LIST_HEAD(holders, holder);

struct compiles {
    struct server *server;
    pthread_mutex_t lock;
    pthread_cond_t has_shrunk;
    struct holders threads, requests;
    _Atomic bool is_stopping;
};

struct hold {
    struct holder holder;
    struct compiles *compiles;
    struct arena arena;
    struct token token;
    struct store store;
    struct post post;
    int64_t renewed_ms, checked_ms;
};

struct compiles *held_new(struct server *server, struct arena *arena)
{
    struct compiles *compiles = NEW(arena, struct compiles, 1);
    *compiles = (struct compiles){ server, PTHREAD_MUTEX_INITIALIZER,
                                   .has_shrunk = PTHREAD_COND_INITIALIZER };
    return compiles;
}

void held_stop(struct compiles *compiles)
{
    struct holder *holder;
    LOCKED(&compiles->lock);
    compiles->is_stopping = true;
    LIST_FOREACH (holder, &compiles->threads, link)
        eventfd_write(holder->wake, 1);
    while (!LIST_EMPTY(&compiles->threads))
        pthread_cond_wait(&compiles->has_shrunk, &compiles->lock);
}

static bool save(const struct store *store, const struct post *post, int64_t lease_end_ms)
{
    BUF(record);
    struct digest key = digest_of(span_of(post->id));
    put_number(&record, (uint64_t)lease_end_ms);
    post_encode(post, &record);
    return store_set(store, RECORDS, &key, buf_span(&record));
}

static bool cannot_record(struct err *err)
{
    return err_set(err, ERR_UNREACHABLE, "the farm cannot write to its store just now; try again");
}

static bool was_cancelled(const struct store *store, const char *id)
{
    ARENA(arena);
    struct digest key = digest_of(span_of(id));
    return store_get(store, CANCELS, &key, &arena, &(struct span){ 0 });
}

static void end_as_cancelled(struct post *post)
{
    post->ms = (uint64_t)post_age_ms(post);
    post->has_ended = true;
    err_set(&post->fault, ERR_CANCELLED, "the compile was cancelled");
}

static bool load(const struct store *store, const char *id, struct arena *arena, struct post *post,
                 bool *is_abandoned, struct err *err)
{
    struct digest key = digest_of(span_of(id));
    struct wire in = { 0 };
    store_get(store, RECORDS, &key, arena, &in.rest);
    int64_t lease_end_ms = (int64_t)get_below(&in, INT64_MAX);
    if (!post_decode(in.rest, post))
        return err_set(err, ERR_NOT_FOUND,
                       "this team has no compile '%.40s', or it has left the cache", id);
    if (!post->has_ended && was_cancelled(store, id))
        end_as_cancelled(post);
    *is_abandoned = !post->has_ended && lease_end_ms < clock_wall_ms();
    return true;
}

static void wake_all(struct compiles *compiles, struct holders *holders, const char *id,
                     bool cancel)
{
    struct holder *holder;
    LOCKED(&compiles->lock);
    LIST_FOREACH (holder, holders, link)
        if (text_is(holder->id, id)) {
            holder->is_cancelled |= cancel;
            eventfd_write(holder->wake, 1);
        }
}

static bool keep_going(void *context, int wake, struct err *err)
{
    struct hold *hold = context;
    eventfd_t ignored;
    if (poll(&(struct pollfd){ wake, POLLIN, 0 }, 1, CANCEL_CHECK_MS) > 0)
        eventfd_read(wake, &ignored);
    int64_t now = clock_ms();
    if (now - hold->checked_ms >= CANCEL_CHECK_MS) {
        hold->checked_ms = now;
        hold->holder.is_cancelled |= was_cancelled(&hold->store, hold->post.id);
    }
    if (now - hold->renewed_ms >= RENEW_MS) {
        hold->renewed_ms = now;
        save(&hold->store, &hold->post, clock_wall_ms() + LEASE_MS);
    }
    return (!hold->holder.is_cancelled && !hold->compiles->is_stopping) ||
           err_set(err, ERR_CANCELLED, "cancelled");
}

static void hold_free(struct hold *hold)
{
    fd_close(&hold->holder.wake);
    arena_release(&hold->arena);
    free(hold);
}

static void let_go(struct hold *hold)
{
    struct compiles *compiles = hold->compiles;
    LOCKED(&compiles->lock);
    LIST_REMOVE(&hold->holder, link);
    hold_free(hold);
    pthread_cond_signal(&compiles->has_shrunk);
}

static void *run(void *context)
{
    struct hold *hold = context;
    struct compiles *compiles = hold->compiles;
    struct post post = hold->post;
    post_run(&post, &(struct post_owner){ compiles->server, &hold->token, hold->holder.wake,
                                          keep_going, hold, .is_patient = true });
    bool was_interrupted = post.fault.code == ERR_CANCELLED;
    if (was_cancelled(&hold->store, post.id)) {
        end_as_cancelled(&post);
        was_interrupted = false;
    }
    save(&hold->store, was_interrupted ? &hold->post : &post, 0);
    wake_all(compiles, &compiles->requests, post.id, false);
    let_go(hold);
    return NULL;
}

static struct hold *hold_copy(struct compiles *compiles, const struct token *token,
                              const struct post *post)
{
    BUF(encoded);
    struct hold *hold = must_have(calloc(1, sizeof *hold));
    post_encode(post, &encoded);
    post_decode(span_copy(&hold->arena, buf_span(&encoded)), &hold->post);
    hold->holder =
        (struct holder){ .id = hold->post.id, eventfd(0, EFD_CLOEXEC), token->id, false };
    hold->compiles = compiles;
    hold->token = *token;
    hold->token.name = arena_strdup(&hold->arena, token->name);
    hold->token.team = arena_strdup(&hold->arena, token->team);
    hold->store = (struct store){ compiles->server->stores, hold->token.team };
    hold->renewed_ms = hold->checked_ms = clock_ms();
    return hold;
}

static bool enrol(struct hold *hold, struct err *err)
{
    struct compiles *compiles = hold->compiles;
    const struct holder *other;
    size_t all = 0, own = 0;
    if (hold->holder.wake < 0)
        return err_errno(err, "cannot take another job");
    LOCKED(&compiles->lock);
    LIST_FOREACH (other, &compiles->threads, link) {
        if (text_is(other->id, hold->post.id))
            return err_set(err, ERR_BUSY, "the compile is running already");
        all++;
        own += digest_equal(&other->token, &hold->token.id);
    }
    if (own >= MOST_HELD_FOR_TOKEN || all >= MOST_HELD)
        return err_set(err, ERR_BUSY,
                       "%s is at its limit of %d unfinished compiles with 'wait'; post again when "
                       "one has ended",
                       all >= MOST_HELD ? "the server" : "this token",
                       all >= MOST_HELD ? MOST_HELD : MOST_HELD_FOR_TOKEN);
    LIST_INSERT_HEAD(&compiles->threads, &hold->holder, link);
    return true;
}

bool held_add(const struct request *request, const struct post *post, struct err *err)
{
    const struct server *server = request->context;
    struct store store = api_team_store(request, request->token.team);
    if (post->has_ended)
        return save(&store, post, 0) || cannot_record(err);
    struct hold *hold = hold_copy(server->compiles, &request->token, post);
    if (!enrol(hold, err)) {
        hold_free(hold);
        return false;
    }
    if (!save(&store, post, clock_wall_ms() + LEASE_MS)) {
        let_go(hold);
        return cannot_record(err);
    }
    thread_detach(run, hold);
    return true;
}

static bool watch(struct request *request, const struct holder *holder, int seconds,
                  struct post *post, struct err *err)
{
    struct store store = api_team_store(request, request->token.team);
    for (int64_t deadline = clock_ms() + seconds * 1000;;) {
        ARENA(arena);
        struct err no_room;
        bool is_abandoned = false;
        int64_t left = deadline - clock_ms();
        if (!load(&store, holder->id, &arena, post, &is_abandoned, err))
            return false;
        /* Its finished stages are hits. If there is no room now, a later look tries again. */
        if (is_abandoned && (request->token.may_use_gpus || !post->needs_gpu))
            held_add(request, post, &no_room);
        if (post->has_ended || left <= 0) {
            post->id = holder->id;
            post->label = arena_strdup(&request->arena, post->label);
            return true;
        }
        if (!request_wait(request, holder->wake, left < END_CHECK_MS ? (int)left : END_CHECK_MS))
            return err_set(err, ERR_CANCELLED, "cancelled");
    }
}

bool held_await(struct request *request, const char *id, int seconds, struct post *post,
                struct err *err)
{
    struct compiles *compiles = ((struct server *)request->context)->compiles;
    FD(wake, eventfd(0, EFD_CLOEXEC));
    struct holder holder = { .id = id, .wake = wake };
    if (wake < 0)
        return err_errno(err, "cannot wait for a job");
    pthread_mutex_lock(&compiles->lock);
    LIST_INSERT_HEAD(&compiles->requests, &holder, link);
    pthread_mutex_unlock(&compiles->lock);
    bool ok = watch(request, &holder, seconds, post, err);
    LOCKED(&compiles->lock);
    LIST_REMOVE(&holder, link);
    return ok;
}

bool held_cancel(struct request *request, const char *id, struct post *post, struct err *err)
{
    struct compiles *compiles = ((struct server *)request->context)->compiles;
    struct store store = api_team_store(request, request->token.team);
    struct digest key = digest_of(span_of(id));
    if (!load(&store, id, &request->arena, post, &(bool){ false }, err))
        return false;
    if (post->has_ended)
        return true;
    if (!store_set(&store, CANCELS, &key, span_of("")))
        return cannot_record(err);
    wake_all(compiles, &compiles->threads, id, true);
    wake_all(compiles, &compiles->requests, id, false);
    end_as_cancelled(post);
    return true;
}
