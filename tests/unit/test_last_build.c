/* Which calls make up the last build and what limited it, for made-up journals. */
#include "unit.h"
#include "watch/last_build.h"

enum { GAP_MS = 5000, CORES = 4 };

/* How long each part of a call takes, in their order. */
struct parts {
    uint64_t wait_for_core, preprocess, upload, queue, run;
};

static void add_call(struct arena *arena, struct journal *journal, uint64_t began_ms,
                     struct parts parts)
{
    BUF(bytes);
    uint64_t a = parts.wait_for_core, b = a + parts.preprocess, c = b + parts.upload,
             d = c + parts.queue, e = d + parts.run;
    struct lap laps[] = { { LAP_RAN, TOOL_PREPROCESS, "", "", 0, a, a, b },
                          { LAP_UPLOAD, 0, "", "", b, b, b, c },
                          { LAP_RAN, TOOL_CICC, "", "worker", c, d, d, e } };
    timeline_encode(&(struct timeline){ laps, COUNT(laps) }, &bytes);
    *LIST_ADD(arena, journal) =
        (struct journal_entry){ began_ms, e, .route = ROUTE_REMOTE, .cores = CORES,
                                .unread_timeline = span_copy(arena, buf_span(&bytes)) };
}

/* Of 64 calls, one begun each `every_ms`. */
static enum limit limit_of(uint64_t every_ms, struct parts parts)
{
    ARENA(arena);
    struct journal journal = { 0 };
    struct last_build build;
    uint64_t sum = 0;
    for (uint64_t i = 0; i < 64; i++)
        add_call(&arena, &journal, i * every_ms, parts);
    assert_true(last_build_find(&build, &journal, GAP_MS, 0, &arena));
    for (enum limit limit = 0; limit < LIMITS; limit++)
        sum += build.limited_ms[limit];
    assert_int_equal(build.ms, 63 * every_ms + journal.at[0].ms);
    assert_int_equal(sum, build.ms);
    return build.limit;
}

TEST(each_limit_is_found)
{
    assert_int_equal(limit_of(100, (struct parts){ 3000, 400, 10, 5, 2000 }), LIMIT_CORES);
    assert_int_equal(limit_of(200, (struct parts){ 0, 200, 3000, 5, 2000 }), LIMIT_NETWORK);
    assert_int_equal(limit_of(200, (struct parts){ 0, 200, 10, 1000, 2000 }), LIMIT_FARM);
    assert_int_equal(limit_of(2000, (struct parts){ 0, 200, 10, 5, 2000 }), LIMIT_JOBS);
}

TEST(something_always_on_its_way_is_no_limit)
{
    assert_int_equal(limit_of(100, (struct parts){ 0, 100, 100, 100, 3000 }), LIMIT_JOBS);
}

TEST(a_pause_or_a_mark_begins_a_build)
{
    ARENA(arena);
    struct journal journal = { 0 };
    struct last_build build;
    assert_false(last_build_find(&build, &journal, GAP_MS, 0, &arena));
    add_call(&arena, &journal, 1000, (struct parts){ .run = 1000 });
    /* A long call bridges the pause between short ones, though it is written down after them. */
    add_call(&arena, &journal, 40000, (struct parts){ .run = 1000 });
    add_call(&arena, &journal, 20000, (struct parts){ .run = 30000 });
    add_call(&arena, &journal, 53000, (struct parts){ .run = 1000 });
    *LIST_ADD(&arena, &journal) = (struct journal_entry){ 90000, .route = ROUTE_PASSTHROUGH };

    assert_true(last_build_find(&build, &journal, GAP_MS, 0, &arena));
    assert_int_equal(build.calls.n, 3);
    assert_int_equal(build.ms, 34000);
    assert_int_equal(build.idle_ms, 3000);
    assert_int_equal(build.most_at_once, 2);
    assert_true(last_build_find(&build, &journal, GAP_MS, 52000, &arena));
    assert_int_equal(build.began_ms, 53000);
    assert_true(last_build_find(&build, &journal, GAP_MS, 60000, &arena));
    assert_int_equal(build.began_ms, 20000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_limit_is_found),
        cmocka_unit_test(something_always_on_its_way_is_no_limit),
        cmocka_unit_test(a_pause_or_a_mark_begins_a_build),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
