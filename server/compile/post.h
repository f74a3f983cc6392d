/* post.h: a posted compile, from its files to its verdict (graph/front.h). */
#pragma once
#include "compile/fleet.h"
#include "compile/posting.h"

enum { POST_ID_LETTERS = 32 };

/* All that is known of one. Another server can take it up from this and the team's store. */
struct post {
    const char *id, *label;
    char toolkit[LONGEST_TOOLKIT + 1];
    struct digest order, files;
    int64_t began_ms; /* since 1970 */

    bool needs_gpu, has_ended;
    struct err fault;      /* with no code, the farm did all that was asked */
    struct digest verdict; /* unless there is a fault */
    uint64_t ms, stages_run[TOOLS];
};
void post_encode(const struct post *post, struct buf *out);
/* Borrows the bytes. */
bool post_decode(struct span bytes, struct post *post);

/* Since it was posted, or until its end. */
int64_t post_age_ms(const struct post *post);

/* Chooses a toolkit. If the same was posted before, the post has then ended; otherwise its files
 * are in the store. */
bool post_begin(struct post *post, struct posting *posting, struct request *request,
                struct err *err);

struct post_owner {
    struct server *server;
    const struct token *token;
    int wake; /* an eventfd */
    /* Waits a short time for `wake`. False, with the reason, ends the post. */
    bool (*wait)(void *context, int wake, struct err *err);
    void *context;
    bool is_patient; /* it outwaits a full farm, and one that is failing over */
};
/* Returns when the post has ended. */
void post_run(struct post *post, const struct post_owner *owner);

/* The verdict lives in the arena. */
bool post_read_verdict(const struct store *store, const struct digest *id, struct arena *arena,
                       struct front_verdict *verdict, struct err *err);
