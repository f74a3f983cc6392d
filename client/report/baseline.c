#include "report/baseline.h"
#include "base/file.h"
#include "base/map.h"
#include "report/rows.h"

static const struct {
    const char *key;
    int worse; /* the sign of a change for the worse; 0 if neither is */
} figures[] = {
    { "registers", 1 },         { "shared_bytes", 1 },          { "stack_bytes", 1 },
    { "spill_store_bytes", 1 }, { "spill_load_bytes", 1 },      { "occupancy_percent", -1 },
    { "constant_bytes", 0 },    { "module_constant_bytes", 0 }, { "barriers", 0 },
};

static bool is_row(const json_t *row)
{
    for (size_t i = 0; i < COUNT(figures); i++) {
        const json_t *figure = json_object_get(row, figures[i].key);
        if (figure && !json_is_null(figure) && !json_is_number(figure))
            return false;
    }
    return *json_member_text(row, "name") && *json_member_text(row, "arch");
}

static bool load_rows(const char *path, const char *wanted, json_t *rows, struct err *err)
{
    BUF(text);
    json_error_t error;
    if (!file_read(path, &text, err))
        return false;
    JSON(report, json_loadb(buf_span(&text).at, text.n, 0, &error));
    if (!report)
        return err_set(err, ERR_INVALID, "%s:%d: %s", path, error.line, error.text);
    const json_t *all = json_object_get(report, "kernels");
    if (!json_is_array(all))
        return err_set(err, ERR_INVALID,
                       "'%s' has no list of kernels; save one with 'rnvcc report --json'", path);
    for (size_t i = 0; i < json_array_size(all); i++) {
        json_t *row = json_array_get(all, i);
        if (!is_row(row))
            return err_set(err, ERR_INVALID,
                           "kernel %zu of '%s' needs a name, an arch, and numbers as figures",
                           i + 1, path);
        if (strstr(json_member_text(row, "name"), wanted))
            json_array_append(rows, row);
    }
    return true;
}

json_t *baseline_load(const char *path, const char *wanted, struct err *err)
{
    JSON(rows, json_array());
    if (load_rows(path, wanted, rows, err))
        return json_incref(rows);
    err_wrap(err, "cannot use the baseline");
    return NULL;
}

struct pairing {
    struct arena *arena;
    const json_t *saved, *rows;
    const json_t **partner; /* for each new row */
    bool *is_taken;         /* for each saved row */
};

/* By name, since the symbol of a static kernel changes with its file's path. */
static struct span key_of(struct arena *arena, const json_t *row, bool with_file)
{
    return span_of(arena_printf(arena, "%s\n%s\n%s", json_member_text(row, "arch"),
                                json_member_text(row, "name"),
                                with_file ? json_member_text(row, "file") : ""));
}

static void pair_rows(struct pairing *pairing, bool with_file)
{
    struct arena *arena = pairing->arena;
    struct map waiting = { 0 };
    struct places LIST_OF(size_t);
    /* Backwards, so that taking from a list's end pairs rows of one name in their order. */
    for (size_t i = json_array_size(pairing->saved); i--;) {
        struct span key = key_of(arena, json_array_get(pairing->saved, i), with_file);
        struct places *places = map_get(&waiting, key) ?: NEW(arena, struct places, 1);
        map_put(arena, &waiting, key, places);
        if (!pairing->is_taken[i])
            *LIST_ADD(arena, places) = i;
    }
    for (size_t i = 0; i < json_array_size(pairing->rows); i++) {
        struct places *places =
            map_get(&waiting, key_of(arena, json_array_get(pairing->rows, i), with_file));
        if (pairing->partner[i] || !places || !places->n)
            continue;
        size_t place = places->at[--places->n];
        pairing->partner[i] = json_array_get(pairing->saved, place);
        pairing->is_taken[place] = true;
    }
}

static void add_changes(json_t *changes, const json_t *saved, const json_t *row)
{
    for (size_t i = 0; i < COUNT(figures); i++) {
        json_t *before = json_object_get(saved, figures[i].key),
               *after = json_object_get(row, figures[i].key);
        double rise = json_number_value(after) - json_number_value(before);
        if (!json_is_number(before) || (json_is_number(after) && rise == 0))
            continue;
        /* A figure that is no longer known cannot be shown to be no worse. */
        bool is_worse = json_is_number(after) ? rise * figures[i].worse > 0 : figures[i].worse != 0;
        json_t *change = row_reference(row);
        json_object_update_new(change,
                               json_pack("{ss sO sO sb}", "figure", figures[i].key, "before",
                                         before, "after", after, "worse", is_worse));
        json_array_append_new(changes, change);
    }
}

json_t *baseline_compare(const json_t *saved, const json_t *rows)
{
    ARENA(arena);
    size_t saved_count = json_array_size(saved), count = json_array_size(rows);
    struct pairing pairing = { &arena, saved, rows, NEW(&arena, const json_t *, count + 1),
                               NEW(&arena, bool, saved_count + 1) };
    json_t *added = json_array(), *removed = json_array(), *changed = json_array();
    pair_rows(&pairing, true);
    pair_rows(&pairing, false);
    for (size_t i = 0; i < count; i++) {
        if (pairing.partner[i])
            add_changes(changed, pairing.partner[i], json_array_get(rows, i));
        else
            json_array_append_new(added, row_reference(json_array_get(rows, i)));
    }
    for (size_t i = 0; i < saved_count; i++)
        if (!pairing.is_taken[i])
            json_array_append_new(removed, row_reference(json_array_get(saved, i)));
    return json_pack("{sI so so so}", "matched", (json_int_t)(count - json_array_size(added)),
                     "added", added, "removed", removed, "changed", changed);
}
