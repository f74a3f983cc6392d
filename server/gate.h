/* gate.h: keeps any one peer from crowding out the others. Safe to call from any thread. */
#pragma once
#include "tokens.h"

struct gate *gate_new(void);
void gate_free(struct gate *gate);

/* A connection is a stranger until it shows a token. Strangers are shut when they have stayed too
 * long, and the oldest when there are too many. */
struct visitor *gate_enter(struct gate *gate, int socket, int64_t now_ms);
/* Fails with ERR_BUSY if the token has too many connections. */
bool gate_recognise(struct gate *gate, struct visitor *visitor, const struct token *token,
                    struct err *err);
/* Call it before the socket is closed. */
void gate_leave(struct gate *gate, struct visitor *visitor);
void gate_tick(struct gate *gate, int64_t now_ms);

/* Fails with ERR_BUSY if the token is past its rate. */
bool gate_count_request(struct gate *gate, const struct token *token, int64_t now_ms,
                        struct err *err);
