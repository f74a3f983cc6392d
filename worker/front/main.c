/* rnvcc-front: one round of a posted compile, inside a worker's sandbox (graph/front.h). */
#include "home/journal.h"
#include "round.h"
#include "wrapper/kept_passes.h"
#include <stdlib.h>
#include <unistd.h>

#define PASSES FRONT_HOME "/passes"

struct front {
    struct arena *arena;
    struct settings settings;
    struct relay relay;
    struct tree kept;
    struct front_verdict verdict;
};

static bool settle_in(struct front *front, struct err *err)
{
    for (const char *const *variable =
             STRS("RNVCC_HOME=" FRONT_HOME, "RNVCC_JOIN=relay", "RNVCC_FALLBACK=never",
                  "RNVCC_NATIVE=farm", KEPT_PASSES_VARIABLE "=" PASSES);
         *variable; variable++)
        putenv((char *)*variable);
    return dir_make(PASSES, 0700, err) && settings_load(&front->settings, front->arena, err);
}

static void keep_file(void *context, const char *path, const struct stat *status)
{
    VIEW(file);
    struct front *front = context;
    struct err ignored;
    if (S_ISREG(status->st_mode) &&
        (path_is_within(path, PASSES) || strstr(path, "/" CACHE_OWNER "/")) &&
        view_open(&file, path, &ignored))
        *LIST_ADD(front->arena, &front->kept) =
            (struct tree_entry){ ENTRY_FILE, arena_strdup(front->arena, path),
                                 .id = relay_pack(&front->relay, file.bytes) };
}

/* With these, the next round preprocesses nothing and probes no tool. */
static struct digest keep(struct front *front)
{
    BUF(tree);
    dir_walk(FRONT_HOME, keep_file, front);
    tree_encode(&front->kept, &tree);
    return relay_pack(&front->relay, buf_span(&tree));
}

/* A failure may be the machine's. A call that went to the real nvcc was not watched, and may have
 * read the clock. */
static bool may_be_reused(struct front *front)
{
    const struct front_verdict *verdict = &front->verdict;
    if (verdict->status || verdict->report.complaint.n || verdict->smoke.complaint.n)
        return false;
    struct journal journal = journal_read(&front->settings, front->arena);
    EACH (entry, &journal)
        if (entry->route == ROUTE_PASSTHROUGH)
            return false;
    return access(PASSES "/" KEPT_PASSES_DOUBT, F_OK) < 0;
}

static bool carry_out(struct front *front, struct err *err)
{
    VIEW(encoded);
    BUF(out);
    struct front_order order;
    struct front_verdict *verdict = &front->verdict;
    struct relay *relay = &front->relay;
    if (!view_open(&encoded, FRONT_ORDER, err) ||
        !front_order_decode(encoded.bytes, front->arena, &order, err) || !settle_in(front, err))
        return false;
    relay->gpus = order.gpus;
    if (!relay_start(relay, &front->settings, err))
        return false;
    bool ok = round_run(&order, relay, front->arena, verdict, err);
    relay_stop(relay);
    if (relay->questions.n && !verdict->status)
        *verdict = (struct front_verdict){ { relay->questions.at, relay->questions.n, 0 },
                                           .kept = keep(front) };
    front_verdict_encode(verdict, &out);
    return ok && file_replace(FRONT_BLOBS, buf_span(&relay->blobs), 0600, err) &&
           file_replace(FRONT_VERDICT, buf_span(&out), 0600, err);
}

int main(void)
{
    ARENA(arena);
    struct front front = { &arena, .relay.lock = PTHREAD_MUTEX_INITIALIZER };
    struct err err;
    int status = !carry_out(&front, &err) ? err_report(&err)
                 : may_be_reused(&front)  ? 0
                                          : FRONT_ONLY_ONCE;
    relay_release(&front.relay);
    return status;
}
