/* call.h: the state of one call of the wrapper, which its modules share. */
#pragma once
#include "home/agent_link.h"
#include "home/journal.h"
#include "home/nvcc.h"
#include "observe/toolset.h"
#include "plan/args.h"
#include "plan/depfile.h"
#include "plan/plan.h"

/* Paths in these two have the base directory's shared name. */
struct message {
    int stream;
    struct span text;
};
struct output {
    const char *path;
    struct digest id; /* in the cache */
    bool names_paths; /* a dependency file, which must show this checkout's own */
};

/* What a call has left behind so far. */
struct effects {
    struct LIST_OF(struct message) messages;
    struct LIST_OF(struct output) outputs;
};

/* What becomes of a step of the plan. */
struct work {
    struct arena arena; /* its own, since steps are prepared in parallel */

    /* A preprocessor pass. */
    struct facts facts;
    struct result result;
    struct digest text;
    const char *text_path;
    struct marked_files sources;
    bool ran_others;

    /* A stage. */
    struct toolset *toolset;
    enum reason stays_local;
    const char *detail;
    bool shows_messages; /* the host compiler spoke, so it runs again with what it quotes */
    bool is_unsplit;
    bool has_run;
};

struct call {
    struct arena *arena;
    struct settings settings;
    struct nvcc nvcc;
    struct args args;
    struct site site;
    struct store cache;
    struct agent_link farm; /* `dir` is NULL if there is none */
    bool may_publish;
    bool terminal; /* standard error is one */

    /* Once the call has missed the cache. */
    const char *scratch;
    int64_t since_ns;
    struct plan plan;
    struct strs env;    /* for the plan's commands */
    struct work *work;  /* one for each step */
    size_t step_count;  /* those up to the first pass that failed */
    struct facts facts; /* all that the result depends on */
    struct map files;   /* paths of blobs that are not in the cache, by digest */
    struct LIST_OF(struct digest) file_ids;
    const char *seed;
    bool is_host_opaque; /* a script, or a program that cannot be observed */

    struct effects effects;
    struct journal_entry entry;
    uint64_t cost_ms; /* of all the stages, whoever ran them */
};

/* These three need only the arena and the settings. */
bool call_open_cache(struct call *call, struct err *err);
void call_find_farm(struct call *call);
/* Each kind of GPU that the farm has, as "sm_NN MODEL", the newest last. */
bool call_list_gpus(struct call *call, struct strs *gpus, struct err *err);

/* The time for its timeline. Safe to call from any thread. */
uint64_t call_elapsed_ms(const struct call *call);
/* Notes something that ran no tool, from `began_ms` until now. */
struct lap *call_add_lap(struct call *call, enum lap_kind kind, uint64_t began_ms);

/* Keeps the first reason, and returns false. */
bool call_note_reason(struct call *call, enum reason reason, const char *detail);
/* Makes a file known as a blob without copying it. */
void call_offer_file(struct call *call, const struct digest *id, const char *path);
/* The text with the base directory's shared name; NULL for NULL. */
const char *call_share(const struct call *call, const char *text);
/* The same for words, macro definitions aside. */
struct strs call_share_words(const struct call *call, const struct strs *words);
/* The real nvcc with the arguments that the plan is made from, and the environment for it. */
struct strs call_nvcc_command(const struct call *call, struct strs *env);
/* $PWD if it is another name for the directory, which compilers then record; else NULL. */
const char *call_logical_dir(const struct call *call);
/* The variables that shape a tool's messages on a terminal. */
struct strs call_display_env(const struct call *call);

void call_say(struct call *call, int stream, struct span text);
/* Writes the file whole, and notes it. */
bool call_install(struct call *call, struct output output, struct err *err);
