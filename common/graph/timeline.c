#include "graph/timeline.h"

enum { LONGEST_NAME = 64, MOST_LAPS = 1 << 16 };

const char *lap_kind_name(enum lap_kind kind)
{
    static const char *const names[LAP_KINDS] = { "ran",      "failed",     "reused", "shared",
                                                  "guess",    "unfinished", "plan",   "upload",
                                                  "download", "farm-failed" };
    return names[kind];
}

const char *lap_name(const struct lap *lap)
{
    return lap->kind < LAP_PLAN ? tool_name(lap->tool) : lap_kind_name(lap->kind);
}

const char *lap_wait_name(const struct lap *lap)
{
    return *lap->worker ? "queue" : "wait for a core";
}

const char *lap_target(const struct strs *argv)
{
    EACH (word, argv) {
        if (text_starts(*word, "-arch="))
            return *word + strlen("-arch=");
        if (text_is(*word, "-arch") && word + 1 < argv->at + argv->n)
            return word[1];
    }
    return "";
}

static enum lap_kind kind_of(const struct node *node, const struct node_outcome *own)
{
    if (own->fate == NODE_SKIPPED)
        return LAP_UNFINISHED;
    if (node->is_guess)
        return LAP_GUESS;
    if (own->result.status)
        return LAP_FAILED;
    if (own->fate == NODE_RAN)
        return LAP_RAN;
    return own->times.ended > own->times.asked ? LAP_SHARED : LAP_REUSED;
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

void lap_end_by(struct lap *lap, uint64_t ms)
{
    lap->ended = least(lap->ended, ms);
    lap->began = least(lap->began, lap->ended);
    lap->taken = least(lap->taken, lap->began);
    lap->asked = least(lap->asked, lap->taken);
}

void timeline_add_run(struct timeline *timeline, struct arena *arena, const struct graph *graph,
                      const struct outcome *outcome, uint64_t began_ms, uint64_t ended_ms)
{
    for (size_t i = 0; i < outcome->n; i++) {
        const struct node *node = &graph->nodes.at[i];
        const struct node_outcome *own = &outcome->at[i];
        const struct stage *stage = &node->stage;
        /* A guess that was right has handed its times to the node that needed it. */
        if (own->fate == NODE_SKIPPED ? !own->is_running : node->is_guess && own->fate != NODE_RAN)
            continue;
        struct lap *lap = LIST_ADD(arena, timeline);
        *lap = (struct lap){ kind_of(node, own), stage->tool,
                             stage_uses_gpu(stage) ? stage->gpu.name : lap_target(&stage->argv),
                             own->worker && *own->worker ? own->worker : own->result.worker ?: "" };
        lap->asked = began_ms + own->times.asked;
        lap->began = lap->taken = began_ms + own->times.taken;
        lap->ended = own->is_running ? ended_ms : began_ms + own->times.ended;
        if (!own->is_running)
            lap->began = lap->ended - least(own->result.ms, lap->ended - lap->taken);
        lap_end_by(lap, ended_ms);
    }
}

struct span span_cut(struct span text, size_t most)
{
    while (most && most < text.n && (text.at[most] & 0xc0) == 0x80)
        most--;
    return (struct span){ text.at, least(text.n, most) };
}

void put_short_text(struct buf *out, const char *text, size_t most)
{
    if (text)
        buf_add_span(out, span_cut((struct span){ text, strnlen(text, most + 1) }, most));
    put_text(out, "");
}

void timeline_encode(const struct timeline *timeline, struct buf *out)
{
    put_number(out, timeline->n);
    EACH (lap, timeline) {
        put_number(out, lap->kind);
        put_number(out, lap->tool);
        put_short_text(out, lap->target, LONGEST_NAME);
        put_short_text(out, lap->worker, LONGEST_NAME);
        put_number(out, lap->asked);
        put_number(out, lap->taken - lap->asked);
        put_number(out, lap->began - lap->taken);
        put_number(out, lap->ended - lap->began);
    }
}

struct timeline timeline_decode(struct wire *in, struct arena *arena)
{
    struct timeline timeline = { 0 };
    for (size_t n = get_count(in, MOST_LAPS); n && !in->bad; n--) {
        struct lap *lap = LIST_ADD(arena, &timeline);
        lap->kind = get_below(in, LAP_KINDS);
        lap->tool = get_below(in, TOOLS);
        lap->target = get_text(in);
        lap->worker = get_text(in);
        lap->asked = get_below(in, MOST_MS);
        lap->taken = lap->asked + get_below(in, MOST_MS);
        lap->began = lap->taken + get_below(in, MOST_MS);
        lap->ended = lap->began + get_below(in, MOST_MS);
    }
    return timeline;
}
