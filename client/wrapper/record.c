#include "wrapper/record.h"
#include "base/env.h"
#include <stdlib.h>

#define RECORDS "calls"
#define LAST_IDENTITY "identities"
#define SOURCE_PART "source "
/* Part of every key. Change it when a record's encoding or meaning changes. */
#define RECORD_VERSION "record 1"

struct record {
    struct digest display; /* how the messages were shown; unset if there are none */
    struct effects effects;
    uint64_t cost_ms, stages[TOOLS];
    struct span facts;
};

static void add_part(struct identity *identity, const struct call *call, const char *what,
                     const char *value)
{
    if (value)
        strs_add(call->arena, &identity->parts, arena_printf(call->arena, "%s%s", what, value));
}

static struct digest key_of(const struct strs *parts)
{
    BUF(bytes);
    put_text(&bytes, RECORD_VERSION);
    put_texts(&bytes, parts);
    return digest_of(buf_span(&bytes));
}

bool identity_init(struct identity *identity, const struct call *call)
{
    struct strs words = call_share_words(call, &call->args.all);
    *identity = (struct identity){ 0 };
    add_part(identity, call, "the folder ", call_share(call, call->site.dir));
    add_part(identity, call, "the variable PWD=", call_share(call, call_logical_dir(call)));
    add_part(identity, call, "the compiler ", call_share(call, call->nvcc.name));
    add_part(identity, call, "the compiler's file ", call_share(call, call->nvcc.path));
    add_part(identity, call, "the setting base_dir", call->site.bases.n ? "" : NULL);
    /* The loader reads these before anything can be observed. */
    add_part(identity, call,
             "the variable LD_LIBRARY_PATH=", call_share(call, getenv("LD_LIBRARY_PATH")));
    add_part(identity, call, "the variable LD_PRELOAD=", getenv("LD_PRELOAD"));
    EACH (word, &words)
        add_part(identity, call, "the argument ", *word);
    EACH (input, &call->args.cuda_inputs) {
        struct stat status;
        struct digest digest;
        if (stat(*input, &status) < 0 || !site_digest(&call->site, *input, &status, &digest))
            return false;
        add_part(
            identity, call, SOURCE_PART,
            arena_printf(call->arena, "%s %s", digest_hex(&digest).text, call_share(call, *input)));
    }
    identity->key = key_of(&identity->parts);
    return true;
}

/* A call is compared with the last one that made the same file from the same sources. */
static struct digest subject_key(const struct call *call)
{
    struct strs parts = env_copy(call->arena, &call->args.cuda_inputs);
    strs_add_all(call->arena, &parts, STRS(call->site.dir, call->args.output ?: ""));
    return key_of(&parts);
}

static const char *first_not_in(const struct strs *parts, const struct strs *others)
{
    EACH (part, parts)
        if (!strs_has(others, *part))
            return *part;
    return NULL;
}

static const char *explain_identity(const struct call *call, const struct identity *identity)
{
    struct digest key = subject_key(call);
    struct wire in = { 0 };
    if (!store_get(&call->cache, LAST_IDENTITY, &key, call->arena, &in.rest))
        return "this is its first compile here";
    struct strs before = get_texts(&in, call->arena);
    const char *added = first_not_in(&identity->parts, &before),
               *gone = first_not_in(&before, &identity->parts);
    gone = gone && text_starts(gone, SOURCE_PART) ? NULL : gone;
    if (added && text_starts(added, SOURCE_PART) && !gone)
        return arena_printf(call->arena, "%s changed",
                            added + strlen(SOURCE_PART) + sizeof(struct digest_hex));
    added = added && text_starts(added, SOURCE_PART) ? NULL : added;
    if (added && gone)
        return arena_printf(call->arena, "%s replaces %s", added, gone);
    if (added || gone)
        return arena_printf(call->arena, "%s is %s", added ? added : gone, added ? "new" : "gone");
    key = key_of(&before);
    return digest_equal(&key, &identity->key) ? "no record of the last compile is in the cache"
                                              : "the arguments are in another order";
}

static struct digest display_of(const struct call *call)
{
    struct strs parts = call_display_env(call);
    for (const char *const *name = STRS("LC_ALL", "LC_CTYPE", "LC_MESSAGES", "LANG", "LANGUAGE");
         *name; name++)
        env_set(call->arena, &parts, *name, getenv(*name));
    strs_add(call->arena, &parts, call->terminal ? "terminal" : "");
    return key_of(&parts);
}

static void record_encode(const struct record *record, struct buf *out)
{
    put_digest(out, &record->display);
    put_number(out, record->effects.messages.n);
    EACH (message, &record->effects.messages) {
        put_number(out, (uint64_t)message->stream - 1);
        put_bytes(out, message->text);
    }
    put_number(out, record->effects.outputs.n);
    EACH (output, &record->effects.outputs) {
        put_text(out, output->path);
        put_digest(out, &output->id);
        put_number(out, output->names_paths);
    }
    put_number(out, record->cost_ms);
    for (enum tool tool = 0; tool <= TOOL_ASSEMBLE; tool++)
        put_number(out, record->stages[tool]);
    buf_add_span(out, record->facts);
}

static bool record_decode(struct span bytes, struct arena *arena, struct record *record)
{
    struct wire in = { bytes, false };
    *record = (struct record){ .display = get_digest(&in) };
    for (size_t n = get_count(&in, 1 << 16); n; n--) {
        struct message *message = LIST_ADD(arena, &record->effects.messages);
        message->stream = (int)get_below(&in, 2) + 1;
        message->text = span_copy(arena, get_bytes(&in));
    }
    for (size_t n = get_count(&in, 1 << 16); n; n--) {
        struct output *output = LIST_ADD(arena, &record->effects.outputs);
        output->path = arena_strdup(arena, get_text(&in));
        output->id = get_digest(&in);
        output->names_paths = get_below(&in, 2);
    }
    record->cost_ms = get_number(&in);
    for (enum tool tool = 0; tool <= TOOL_ASSEMBLE; tool++)
        record->stages[tool] = get_number(&in);
    record->facts = in.rest;
    return !in.bad;
}

/* Gives NULL if the record fits the call, or else says why not. The facts borrow `blob`. */
static const char *check(struct call *call, const struct digest *id, struct view *blob,
                         struct record *record, struct facts *facts)
{
    struct err ignored;
    if (!store_view(&call->cache, id, blob, &ignored) ||
        !record_decode(blob->bytes, call->arena, record))
        return "its record was damaged or evicted";
    const char *broken = facts_check(record->facts, &call->site, call->arena, facts);
    if (broken || !digest_is_set(&record->display))
        return broken;
    struct digest display = display_of(call);
    return digest_equal(&display, &record->display)
               ? NULL
               : "its messages were made for another terminal or locale";
}

static struct digests absent_outputs(const struct call *call, const struct record *record)
{
    struct digests absent = { 0 };
    EACH (output, &record->effects.outputs)
        if (!store_has(&call->cache, &output->id))
            *LIST_ADD(call->arena, &absent) = output->id;
    return absent;
}

static bool replay(struct call *call, const struct record *record)
{
    struct err err;
    EACH (output, &record->effects.outputs)
        if (!call_install(call, *output, &err)) {
            call->effects.outputs.n = 0;
            call->entry.miss = err.code == ERR_MISSING ? "an output was damaged or evicted"
                                                       : arena_strdup(call->arena, err.text);
            return false;
        }
    EACH (message, &record->effects.messages)
        call_say(call, message->stream, message->text);
    memcpy(call->entry.reused, record->stages, sizeof record->stages);
    call->entry.route = ROUTE_CACHED;
    call->entry.saved_ms = record->cost_ms;
    call->entry.miss = NULL;
    return true;
}

bool record_replay_local(struct call *call, const struct identity *identity)
{
    struct digests ids = store_get_list(&call->cache, RECORDS, &identity->key, call->arena);
    EACH (id, &ids) {
        VIEW(blob);
        struct record record;
        const char *broken = check(call, id, &blob, &record, NULL);
        if (!broken && replay(call, &record)) {
            /* So that the next call tries it first, and a miss is explained against it. */
            if (id != ids.at)
                store_push_list(&call->cache, RECORDS, &identity->key, id);
            return true;
        }
        call->entry.miss = call->entry.miss ? call->entry.miss : broken;
    }
    if (!call->entry.miss)
        call->entry.miss = explain_identity(call, identity);
    return false;
}

int record_ask_farm(struct call *call, const struct identity *identity)
{
    BUF(fields);
    struct err ignored;
    struct digests known = store_get_list(&call->cache, RECORDS, &identity->key, call->arena);
    put_digest(&fields, &identity->key);
    put_digests(&fields, &known);
    return call->farm.dir ? agent_send(&call->farm, AGENT_FIND_RECORDS, buf_span(&fields), &ignored)
                          : -1;
}

/* Whatever a record says, only the files that this call's own plan names are written. */
static bool fits_plan(const struct call *call, const struct record *record)
{
    struct strs planned = { 0 };
    EACH (step, &call->plan.steps)
        EACH (use, &(*step)->outputs)
            if (!use->file->is_temporary)
                strs_add(call->arena, &planned, call_share(call, use->file->path));
    EACH (output, &record->effects.outputs)
        if (!strs_has(&planned, output->path))
            return false;
    return true;
}

static bool fetch_outputs(struct call *call, const struct record *record)
{
    BUF(fields);
    struct wire reply;
    struct err ignored;
    struct digests absent = absent_outputs(call, record);
    uint64_t began_ms = call_elapsed_ms(call);
    put_digests(&fields, &absent);
    bool ok = !absent.n ||
              agent_ask(&call->farm, AGENT_FETCH, buf_span(&fields), call->arena, &reply, &ignored);
    call_add_lap(call, LAP_DOWNLOAD, began_ms);
    return ok;
}

static bool keep(struct call *call, const struct identity *identity, struct record record,
                 struct facts *facts, struct digest *id)
{
    BUF(encoded_facts);
    BUF(bytes);
    struct err ignored;
    facts_encode(facts, &encoded_facts);
    record.facts = buf_span(&encoded_facts);
    record_encode(&record, &bytes);
    if (!store_put(&call->cache, buf_span(&bytes), id, &ignored))
        return false;
    store_push_list(&call->cache, RECORDS, &identity->key, id);
    return true;
}

static void keep_identity(const struct call *call, const struct identity *identity)
{
    BUF(bytes);
    struct digest key = subject_key(call);
    put_texts(&bytes, &identity->parts);
    store_set(&call->cache, LAST_IDENTITY, &key, buf_span(&bytes));
}

bool record_replay_from_farm(struct call *call, const struct identity *identity, int socket)
{
    struct wire reply;
    struct err ignored;
    uint64_t began_ms = call_elapsed_ms(call);
    if (socket < 0 || !agent_receive(&call->farm, socket, call->arena, &reply, &ignored))
        return false;
    if (call_elapsed_ms(call) > began_ms)
        call_add_lap(call, LAP_DOWNLOAD, began_ms);
    call->may_publish = get_number(&reply);
    struct digests ids = get_digests(&reply, call->arena);
    EACH (id, &ids) {
        VIEW(blob);
        struct record record;
        struct facts facts = { .arena = call->arena, .site = &call->site };
        if (!check(call, id, &blob, &record, &facts) && fits_plan(call, &record) &&
            fetch_outputs(call, &record) && replay(call, &record)) {
            keep(call, identity, record, &facts, id);
            keep_identity(call, identity);
            return true;
        }
    }
    return false;
}

static void share_record(struct call *call, const struct identity *identity,
                         const struct digest *id)
{
    BUF(fields);
    struct digests blobs = { 0 };
    struct wire reply;
    struct err ignored;
    *LIST_ADD(call->arena, &blobs) = *id;
    EACH (output, &call->effects.outputs)
        *LIST_ADD(call->arena, &blobs) = output->id;
    put_digest(&fields, &identity->key);
    put_digest(&fields, id);
    put_digests(&fields, &blobs);
    FD(socket, agent_send(&call->farm, AGENT_ADD_RECORD, buf_span(&fields), &ignored));
    /* A publisher waits: its machine may be gone the moment that the build ends. */
    if (socket < 0 || !call->may_publish)
        return;
    uint64_t began_ms = call_elapsed_ms(call);
    agent_receive(&call->farm, socket, call->arena, &reply, &ignored);
    call_add_lap(call, LAP_UPLOAD, began_ms);
}

/* The key holds the sources' digests from before the compile, and the facts those from after. */
static bool sources_held_still(const struct call *call, const struct identity *identity)
{
    struct identity now;
    return identity_init(&now, call) && digest_equal(&now.key, &identity->key);
}

void record_save(struct call *call, const struct identity *identity, bool share)
{
    struct record record = { .effects = call->effects, .cost_ms = call->cost_ms };
    struct digest id;
    keep_identity(call, identity);
    if (!sources_held_still(call, identity))
        facts_doubt(&call->facts, "a source changed during the compile");
    if ((call->entry.unrecorded = call->facts.doubt))
        return;
    if (call->effects.messages.n)
        record.display = display_of(call);
    for (enum tool tool = 0; tool < TOOLS; tool++)
        record.stages[tool] = call->entry.run[tool] + call->entry.reused[tool];
    if (keep(call, identity, record, &call->facts, &id) && share)
        share_record(call, identity, &id);
}
