/* The scheduler's decisions, with made-up workers and a made-up clock. */
#include "graph/traits.h"
#include "scheduler.h"
#include "unit.h"
#include <sys/eventfd.h>
#include <unistd.h>

struct bench {
    struct arena arena;
    struct scheduler *scheduler;
    int wake;
    int64_t now;
    const char *team; /* of the next worker to join */
    struct task_ids running, cancelled;
};

static int set_up(void **state)
{
    static struct bench bench;
    bench = (struct bench){ .scheduler = scheduler_new(0, 0), .wake = eventfd(0, 0), .team = "" };
    *state = &bench;
    return 0;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;
    scheduler_free(bench->scheduler);
    arena_release(&bench->arena);
    return close(bench->wake);
}

static struct seat *sit(struct bench *bench, const char *team, const char *user)
{
    struct err err;
    return seat_open(bench->scheduler, &(struct token){ user, team }, "job", bench->wake, &err);
}

static void submit(struct bench *bench, struct seat *seat, const char *name, unsigned urgency)
{
    struct stage stage = { .processor = "cpu", .dir = "/" };
    strs_add(&bench->arena, &stage.argv, name);
    seat_submit(seat, &(struct demand){ .stage = &stage, .urgency = urgency }, bench->now);
}

/* Gives the names of the stages that the worker is told to start. */
static const char *poll_as(struct bench *bench, const char *session, uint64_t slots,
                           uint64_t memory)
{
    BUF(offer);
    BUF(orders);
    struct err err;
    struct strs started = { 0 };
    struct worker_offer own = { session, session, "cpu", slots, .memory = memory };
    strs_add(&bench->arena, &own.traits, TRAIT_MOUNTS);
    offer_encode(&own, &offer);
    struct poll poll = {
        { .session = session }, bench->team, buf_span(&offer), bench->running, bench->wake
    };
    assert_true(scheduler_poll(bench->scheduler, &poll, &err));
    scheduler_take_orders(bench->scheduler, &poll, &orders);
    struct wire in = { span_copy(&bench->arena, buf_span(&orders)), false };
    for (bench->cancelled = task_ids_decode(&in, &bench->arena); in.rest.n;) {
        struct stage stage;
        *LIST_ADD(&bench->arena, &bench->running) = get_number(&in);
        get_text(&in);
        stage_decode(&(struct wire){ get_bytes(&in), false }, &bench->arena, &stage);
        strs_add(&bench->arena, &started, stage.argv.at[0]);
    }
    return strs_join(&bench->arena, &started, " ");
}

static int next_kind(struct bench *bench, struct seat *seat)
{
    struct event event;
    return seat_next_event(seat, &bench->arena, &event) ? (int)event.kind : -1;
}

static void report(struct bench *bench, const char *session, uint64_t id, struct event event)
{
    struct err err;
    assert_true(scheduler_report(bench->scheduler, &(struct worker_name){ .session = session }, id,
                                 &event, &err));
}

static void finish(struct bench *bench, const char *session, uint64_t id)
{
    report(bench, session, id, (struct event){ .kind = EVENT_RESULT });
}

TEST(users_take_turns_and_long_chains_go_first)
{
    struct bench *bench = *state;
    struct seat *build = sit(bench, "team", "ci"), *person = sit(bench, "team", "laptop");
    submit(bench, build, "short", 1);
    submit(bench, build, "long", 9);
    submit(bench, build, "middle", 5);
    submit(bench, person, "mine", 1);
    assert_string_equal(poll_as(bench, "w", 3, UINT32_MAX), "long mine middle");
    seat_close(build);
    seat_close(person);
}

TEST(memory_limits_what_starts)
{
    struct bench *bench = *state;
    struct seat *seat = sit(bench, "team", "user");
    submit(bench, seat, "a", 2);
    submit(bench, seat, "b", 1);
    assert_string_equal(poll_as(bench, "w", 8, 1 << 30), "a");
    finish(bench, "w", bench->running.at[0]);
    assert_string_equal(poll_as(bench, "w", 8, 1 << 30), "b");
    seat_close(seat);
}

TEST(equal_stages_run_once_within_a_team_and_survive_a_cancel)
{
    struct bench *bench = *state;
    struct seat *first = sit(bench, "red", "a"), *second = sit(bench, "red", "b"),
                *other = sit(bench, "blue", "c");
    submit(bench, first, "same", 1);
    submit(bench, second, "same", 1);
    submit(bench, other, "same", 1);
    assert_string_equal(poll_as(bench, "w", 8, UINT32_MAX), "same same");
    seat_close(first);
    seat_close(other);
    poll_as(bench, "w", 8, UINT32_MAX);
    assert_int_equal(bench->cancelled.n, 1);
    assert_int_equal(bench->cancelled.at[0], bench->running.at[1]);
    finish(bench, "w", bench->running.at[0]);
    assert_int_equal(next_kind(bench, second), EVENT_RESULT);
    seat_close(second);
}

TEST(a_lost_stage_runs_elsewhere_until_it_has_lost_three_workers)
{
    struct bench *bench = *state;
    struct seat *seat = sit(bench, "team", "user");
    submit(bench, seat, "deadly", 1);
    for (const char *const *session = STRS("first", "second", "third"); *session; session++) {
        assert_int_equal(next_kind(bench, seat), -1);
        assert_string_equal(poll_as(bench, *session, 1, UINT32_MAX), "deadly");
        scheduler_tick(bench->scheduler, bench->now += SILENCE_MS + 1);
        finish(bench, *session, bench->running.at[bench->running.n - 1]);
    }
    assert_int_equal(next_kind(bench, seat), EVENT_FAULT);
    seat_close(seat);
}

TEST(orders_that_never_arrived_are_given_again)
{
    struct bench *bench = *state;
    struct seat *seat = sit(bench, "team", "user");
    submit(bench, seat, "stage", 1);
    assert_string_equal(poll_as(bench, "w", 1, UINT32_MAX), "stage");
    assert_string_equal(poll_as(bench, "w", 1, UINT32_MAX), "");
    bench->running.n = 0;
    assert_string_equal(poll_as(bench, "w", 1, UINT32_MAX), "stage");
    seat_close(seat);
}

TEST(a_worker_of_one_team_gets_no_other_stage)
{
    struct bench *bench = *state;
    struct seat *red = sit(bench, "red", "a"), *blue = sit(bench, "blue", "b");
    submit(bench, blue, "theirs", 1);
    submit(bench, red, "ours", 1);
    bench->team = "red";
    assert_string_equal(poll_as(bench, "w", 8, UINT32_MAX), "ours");
    seat_close(red);
    seat_close(blue);
}

TEST(a_worker_that_keeps_failing_is_set_aside)
{
    struct bench *bench = *state;
    struct seat *seat = sit(bench, "team", "user");
    struct event fault = { EVENT_FAULT, .fault.code = ERR_SYSTEM };
    poll_as(bench, "sound", 1, UINT32_MAX);
    submit(bench, seat, "stage", 1);
    for (int i = 0; i < 2; i++) {
        assert_string_equal(poll_as(bench, "broken", 1, UINT32_MAX), "stage");
        report(bench, "broken", bench->running.at[i], fault);
    }
    assert_string_equal(poll_as(bench, "broken", 1, UINT32_MAX), "");
    assert_string_equal(poll_as(bench, "sound", 1, UINT32_MAX), "stage");
    seat_close(seat);
}

TEST(a_token_keeps_to_its_quotas)
{
    struct bench *bench = *state;
    struct token token = { "ci", "team", .quotas = { .slots = 2, .jobs = 1 } };
    struct err err;
    struct seat *seat = seat_open(bench->scheduler, &token, "job", bench->wake, &err);
    assert_null(seat_open(bench->scheduler, &token, "job", bench->wake, &err));
    assert_int_equal(err.code, ERR_BUSY);
    submit(bench, seat, "a", 3);
    submit(bench, seat, "b", 2);
    submit(bench, seat, "c", 1);
    assert_string_equal(poll_as(bench, "w", 8, UINT32_MAX), "a b");
    finish(bench, "w", bench->running.at[0]);
    assert_string_equal(poll_as(bench, "w", 8, UINT32_MAX), "c");
    seat_close(seat);
}

TEST(a_stage_that_was_killed_gets_more_room_and_does_not_starve)
{
    struct bench *bench = *state;
    struct seat *big = sit(bench, "team", "a"), *small = sit(bench, "team", "b");
    uint64_t memory = 1500 << 20;
    submit(bench, big, "big", 1);
    submit(bench, small, "one", 3);
    assert_string_equal(poll_as(bench, "w", 8, memory), "big one");
    report(bench, "w", bench->running.at[0],
           (struct event){ EVENT_FAULT, .fault.code = ERR_FAULT });
    for (int i = 0; i < 4; i++) {
        scheduler_tick(bench->scheduler, bench->now += SILENCE_MS / 2);
        assert_string_equal(poll_as(bench, "w", 8, memory), "");
    }
    submit(bench, small, "two", 2);
    assert_string_equal(poll_as(bench, "w", 8, memory), "");
    finish(bench, "w", bench->running.at[1]);
    assert_string_equal(poll_as(bench, "w", 8, memory), "big");
    seat_close(big);
    seat_close(small);
}

TEST(a_stage_that_outgrows_a_worker_waits_for_a_larger_one)
{
    struct bench *bench = *state;
    struct seat *seat = sit(bench, "team", "user");
    struct event fault = { EVENT_FAULT, .fault.code = ERR_MEMORY };
    poll_as(bench, "large", 1, 8ULL << 30);
    submit(bench, seat, "stage", 1);
    assert_string_equal(poll_as(bench, "small", 1, 1 << 30), "stage");
    report(bench, "small", bench->running.at[0], fault);
    assert_string_equal(poll_as(bench, "small", 1, 1 << 30), "");
    assert_string_equal(poll_as(bench, "large", 1, 8ULL << 30), "stage");
    report(bench, "large", bench->running.at[1], fault);
    assert_int_equal(next_kind(bench, seat), EVENT_FAULT);
    seat_close(seat);
}

TEST(a_silent_worker_has_time_to_come_back)
{
    struct bench *bench = *state;
    struct seat *seat = sit(bench, "team", "user");
    poll_as(bench, "w", 1, UINT32_MAX);
    scheduler_tick(bench->scheduler, bench->now += SILENCE_MS + 1);
    submit(bench, seat, "stage", 1);
    scheduler_tick(bench->scheduler, bench->now += SILENCE_MS);
    assert_string_equal(poll_as(bench, "w", 1, UINT32_MAX), "stage");
    seat_close(seat);
}

TEST(a_stage_may_wait_for_a_worker_to_be_started)
{
    struct bench *bench = *state;
    scheduler_free(bench->scheduler);
    bench->scheduler = scheduler_new(0, 60000);
    struct seat *seat = sit(bench, "team", "user");
    submit(bench, seat, "stage", 1);
    scheduler_tick(bench->scheduler, bench->now += 59000);
    assert_int_equal(next_kind(bench, seat), -1);
    scheduler_tick(bench->scheduler, bench->now += 1000);
    assert_int_equal(next_kind(bench, seat), EVENT_FAULT);
    seat_close(seat);
}

#define ON_BENCH(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BENCH(users_take_turns_and_long_chains_go_first),
        ON_BENCH(memory_limits_what_starts),
        ON_BENCH(equal_stages_run_once_within_a_team_and_survive_a_cancel),
        ON_BENCH(a_lost_stage_runs_elsewhere_until_it_has_lost_three_workers),
        ON_BENCH(orders_that_never_arrived_are_given_again),
        ON_BENCH(a_worker_of_one_team_gets_no_other_stage),
        ON_BENCH(a_worker_that_keeps_failing_is_set_aside),
        ON_BENCH(a_token_keeps_to_its_quotas),
        ON_BENCH(a_stage_that_was_killed_gets_more_room_and_does_not_starve),
        ON_BENCH(a_stage_that_outgrows_a_worker_waits_for_a_larger_one),
        ON_BENCH(a_silent_worker_has_time_to_come_back),
        ON_BENCH(a_stage_may_wait_for_a_worker_to_be_started),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
