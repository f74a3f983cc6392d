#include "gate.h"
#include "base/thread.h"
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/socket.h>

enum {
    MOST_STRANGERS = 1024,
    STRANGER_MS = 10000,
    DEFAULT_RATE = 2000,
    RATE_CELLS = 1 << 14,
    MOST_CONNECTIONS_OF_A_CLIENT = 4096
};

struct visitor {
    TAILQ_ENTRY(visitor) link;
    int socket;
    int64_t since_ms;
    bool is_stranger;
    unsigned *counted_in;
};

struct gate {
    pthread_mutex_t lock;
    TAILQ_HEAD(, visitor) strangers;
    size_t stranger_count;
    /* Two tokens that share a cell only make each other's count start again. */
    struct {
        uint64_t token, requests;
        int64_t second;
    } rates[RATE_CELLS];
    unsigned connections[RATE_CELLS];
};

struct gate *gate_new(void)
{
    struct gate *gate = must_have(calloc(1, sizeof *gate));
    pthread_mutex_init(&gate->lock, NULL);
    TAILQ_INIT(&gate->strangers);
    return gate;
}

void gate_free(struct gate *gate)
{
    free(gate);
}

static void strike_off(struct gate *gate, struct visitor *visitor)
{
    if (!visitor->is_stranger)
        return;
    TAILQ_REMOVE(&gate->strangers, visitor, link);
    gate->stranger_count--;
    visitor->is_stranger = false;
}

static void shut_out(struct gate *gate, int64_t now_ms)
{
    for (struct visitor *oldest;
         (oldest = TAILQ_FIRST(&gate->strangers)) &&
         (gate->stranger_count > MOST_STRANGERS || now_ms - oldest->since_ms > STRANGER_MS);) {
        shutdown(oldest->socket, SHUT_RDWR);
        strike_off(gate, oldest);
    }
}

struct visitor *gate_enter(struct gate *gate, int socket, int64_t now_ms)
{
    struct visitor *visitor = must_have(calloc(1, sizeof *visitor));
    *visitor = (struct visitor){ .socket = socket, .since_ms = now_ms, .is_stranger = true };
    LOCKED(&gate->lock);
    TAILQ_INSERT_TAIL(&gate->strangers, visitor, link);
    gate->stranger_count++;
    shut_out(gate, now_ms);
    return visitor;
}

static void count_in(struct visitor *visitor, unsigned *count)
{
    if (visitor->counted_in)
        --*visitor->counted_in;
    if ((visitor->counted_in = count))
        ++*count;
}

bool gate_recognise(struct gate *gate, struct visitor *visitor, const struct token *token,
                    struct err *err)
{
    unsigned *count = &gate->connections[digest_number(&token->id) % RATE_CELLS];
    LOCKED(&gate->lock);
    if (token->role != ROLE_WORKER && visitor->counted_in != count) {
        if (*count >= MOST_CONNECTIONS_OF_A_CLIENT)
            return err_set(err, ERR_BUSY, "the token '%s' is at its limit of %d connections",
                           token->name, MOST_CONNECTIONS_OF_A_CLIENT);
        count_in(visitor, count);
    }
    strike_off(gate, visitor);
    return true;
}

void gate_leave(struct gate *gate, struct visitor *visitor)
{
    LOCKED(&gate->lock);
    strike_off(gate, visitor);
    count_in(visitor, NULL);
    free(visitor);
}

void gate_tick(struct gate *gate, int64_t now_ms)
{
    LOCKED(&gate->lock);
    shut_out(gate, now_ms);
}

bool gate_count_request(struct gate *gate, const struct token *token, int64_t now_ms,
                        struct err *err)
{
    /* A whole pool of workers may share a token, and the farm sets their pace itself. */
    uint64_t most = token->quotas.rate ?: token->role == ROLE_WORKER ? UINT64_MAX : DEFAULT_RATE;
    uint64_t number = digest_number(&token->id);
    __auto_type rate = &gate->rates[number % RATE_CELLS];
    LOCKED(&gate->lock);
    if (rate->token != number || rate->second != now_ms / 1000)
        *rate = (__typeof__(*rate)){ number, 0, now_ms / 1000 };
    return ++rate->requests <= most ||
           err_set(err, ERR_BUSY, "the token '%s' is past its limit of %llu requests a second",
                   token->name, (unsigned long long)most);
}
