/* protocol.h: the names and limits that client, server and worker agree on (docs/protocol.md). */
#pragma once
#include "base/wire.h"

#define PROTOCOL_HEADER "Rnvcc-Protocol"
#define PROTOCOL_VERSION "2"

enum {
    MOST_BODY_BYTES = 1 << 30,
    MOST_MESSAGE_BYTES = 1 << 30, /* after decompression; also the largest blob */
    MOST_GRAPH_BYTES = 16 << 20,
    MOST_SLOTS = 4096,
    /* A server that has nothing to say on an open request says so this often. */
    HEARTBEAT_MS = 2000,
    /* A peer that has been silent this long is gone. */
    SILENCE_MS = 10000,
    /* How long a request is tried again while the farm is failing over. */
    PATIENCE_MS = 60000,
};

/* The first number of each message in a job's reply. Any but JOB_OUTPUT is the last. */
enum job_reply { JOB_OUTPUT, JOB_DONE, JOB_NEEDS_BLOBS, JOB_FAILED, JOB_REPLIES };

/* Every binary message travels under zstd. */
/* `hard` is for a link that may be slow: a quarter fewer bytes, at an eighth of the speed. */
void message_compress(struct span message, bool hard, struct buf *out);
bool message_expand(struct span compressed, struct buf *out, struct err *err);

/* What a worker tells the server about itself with each poll. */
struct worker_offer {
    const char *session; /* random, so that a restarted worker is a new one */
    const char *name, *processor;
    uint64_t slots, memory;
    bool own_tools_only;
    struct digests tools;   /* files that it need not be sent */
    struct strs toolchains; /* for people */
    struct strs gpus;       /* each "sm_NN MODEL" */
    bool is_retiring;
    struct strs traits; /* see graph/traits.h */
};
void offer_encode(const struct worker_offer *offer, struct buf *out);
void offer_decode(struct wire *in, struct arena *arena, struct worker_offer *offer);

struct task_ids LIST_OF(uint64_t);
void task_ids_encode(const struct task_ids *ids, struct buf *out);
struct task_ids task_ids_decode(struct wire *in, struct arena *arena);
bool task_ids_has(const struct task_ids *ids, uint64_t id);
