/* front.h: the stage that plays the client for a posted compile (docs/design.md).
 * On a worker with the toolkit it runs rnvcc on the posted files. If that asks for graphs which
 * have no answer yet, the stage ends with them as its questions. The server runs them, and then the
 * stage again with the answers, until it has a verdict. So no stage ever waits for another. */
#pragma once
#include "graph/stage.h"

/* Holds the posted files, and is nvcc's working directory. */
#define FRONT_DIR "/tmp/post"
/* Holds each answer under its question's digest, and the answers' blobs under their own. */
#define FRONT_GIVEN "/.rnvcc/given"
/* rnvcc's home, of which a part is kept from round to round. */
#define FRONT_HOME "/.rnvcc/front"
#define FRONT_ORDER FRONT_HOME "/order"
#define FRONT_VERDICT FRONT_HOME "/verdict"
/* The blobs that a verdict names, each as from put_bytes. The worker sends them with its result. */
#define FRONT_BLOBS FRONT_HOME "/blobs"
enum { FRONT_OUTPUT_VERDICT, FRONT_OUTPUT_BLOBS, FRONT_OUTPUTS };
/* The digests of the worker's own tools, which need not be sent. */
#define FRONT_TOOLS FRONT_HOME "/tools"
/* Holds cuobjdump and nvdisasm, if the worker has them. */
#define FRONT_SASS_DIR "/.rnvcc/sass"
/* The stage's exit status when its verdict is good but may not be reused, as after __TIME__. */
enum { FRONT_ONLY_ONCE = 75 };

/* A worker's trait for each toolkit is "toolkit VERSION ID", with " sass" if it can disassemble. */
#define TOOLKIT_TRAIT "toolkit "
#define TOOLKIT_SASS " sass"

struct front_inputs {
    const char *toolkit; /* a trait */
    const char *salt;    /* sets the stage apart from one whose blobs were evicted */
    struct digest order;
    struct digest files; /* a tree of the posted files and of FRONT_GIVEN */
    struct digest kept;  /* a tree from the last round's verdict */
};
struct stage front_stage(const struct front_inputs *inputs, struct arena *arena);
const char *front_toolkit(const struct stage *stage);

enum artifact {
    ARTIFACT_OBJECT,
    ARTIFACT_CUBIN,
    ARTIFACT_PTX,
    ARTIFACT_FATBIN,
    ARTIFACT_SASS,
    ARTIFACTS
};
struct artifact_info {
    const char *name, *flag, *extension;
    bool is_text;
};
extern const struct artifact_info artifact_table[ARTIFACTS];
/* ARTIFACTS if there is none of that name. */
enum artifact artifact_named(const char *name);

struct front_flag {
    const char *text;
    bool is_line; /* words as for a shell, and not just one */
};

struct front_order {
    const char *source;
    struct LIST_OF(struct front_flag) flags;
    struct LIST_OF(enum artifact) artifacts;
    bool report, smoke;
    const char *gpu, *sanitizer; /* as for `rnvcc smoke`; may be "" */
    struct strs gpus;            /* the farm's */
};
void front_order_encode(const struct front_order *order, struct buf *out);
bool front_order_decode(struct span bytes, struct arena *arena, struct front_order *order,
                        struct err *err);

struct front_output {
    enum artifact artifact;
    const char *name;
    struct strs arguments; /* nvcc's */
    struct digest id;
};

/* What `rnvcc report` or `rnvcc smoke` gave: JSON, or else a complaint. Both empty if it did not
 * run. */
struct front_finding {
    struct span json, complaint;
};

struct front_verdict {
    /* Each is a graph and its wanted outputs. With any, only `kept` is set besides. */
    struct LIST_OF(struct span) questions;
    struct digest kept;

    int status;
    bool tests_failed;
    struct span diagnostics;
    struct LIST_OF(struct front_output) outputs;
    struct front_finding report, smoke;
};
void front_verdict_encode(const struct front_verdict *verdict, struct buf *out);
/* Borrows the bytes, which a caller's code may have written. */
bool front_verdict_decode(struct span bytes, struct arena *arena, struct front_verdict *verdict,
                          struct err *err);
