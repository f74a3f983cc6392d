/* held.h: posts that go on after their request. Each has a thread on one server, and a record in
 * its team's store through which every server can show it, cancel it or take it up. */
#pragma once
#include "compile/post.h"

struct compiles *held_new(struct server *server, struct arena *arena);
/* Leaves the running posts for the next server that is asked about them. */
void held_stop(struct compiles *compiles);

/* Copies the post. Fails with ERR_BUSY past a limit. */
bool held_add(const struct request *request, const struct post *post, struct err *err);
/* Gives the post once it has ended, or as it is after that time. Fails with ERR_CANCELLED if the
 * caller hangs up. */
bool held_await(struct request *request, const char *id, int seconds, struct post *post,
                struct err *err);
/* One that has ended stays as it is. */
bool held_cancel(struct request *request, const char *id, struct post *post, struct err *err);
