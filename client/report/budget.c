#include "report/budget.h"
#include "report/rows.h"

struct limit {
    const char *key;
    uint64_t value;
    bool is_least;
};

static void add_breach(json_t *breaches, const json_t *row, const char *key, const char *message)
{
    json_t *breach = row_reference(row);
    json_object_set_new(breach, "figure", json_text(key));
    json_object_set_new(breach, "message", json_text(message));
    json_array_append_new(breaches, breach);
}

static void check_limit(json_t *breaches, const json_t *row, struct limit limit)
{
    ARENA(arena);
    const json_t *figure = json_object_get(row, limit.key);
    double excess = json_number_value(figure) - (double)limit.value;
    if (!json_is_number(figure))
        add_breach(
            breaches, row, limit.key,
            arena_printf(&arena, "%s is unknown, so its budget cannot be checked", limit.key));
    else if (limit.is_least ? excess < 0 : excess > 0)
        add_breach(breaches, row, limit.key,
                   arena_printf(&arena, "%s is %s, %s the budget of %llu", limit.key,
                                figure_text(&arena, figure), limit.is_least ? "under" : "over",
                                (unsigned long long)limit.value));
}

static void check_changes(json_t *breaches, const json_t *difference)
{
    ARENA(arena);
    const json_t *changes = json_object_get(difference, "changed");
    if (!json_member_number(difference, "matched"))
        add_breach(breaches, NULL, NULL, "no kernel is in the baseline, so nothing was compared");
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const json_t *change = json_array_get(changes, i);
        const char *key = json_member_text(change, "figure");
        if (json_is_true(json_object_get(change, "worse")))
            add_breach(breaches, change, key,
                       arena_printf(&arena, "%s is %s, and was %s in the baseline", key,
                                    figure_text(&arena, json_object_get(change, "after")),
                                    figure_text(&arena, json_object_get(change, "before"))));
    }
}

json_t *budget_check(const struct budget *budget, const json_t *rows, const json_t *difference)
{
    const struct limit limits[] = {
        { "registers", budget->registers },     { "spill_store_bytes", budget->spills },
        { "spill_load_bytes", budget->spills }, { "stack_bytes", budget->stack },
        { "shared_bytes", budget->shared },     { "occupancy_percent", budget->occupancy, true },
    };
    json_t *breaches = json_array();
    bool has_limit = false;
    for (const struct limit *limit = limits; limit < limits + COUNT(limits); limit++) {
        has_limit |= limit->value != NO_BUDGET;
        for (size_t i = 0; limit->value != NO_BUDGET && i < json_array_size(rows); i++)
            check_limit(breaches, json_array_get(rows, i), *limit);
    }
    if (has_limit && !json_array_size(rows))
        add_breach(breaches, NULL, NULL, "no kernel was found, so no budget was checked");
    if (budget->no_worse)
        check_changes(breaches, difference);
    return breaches;
}
