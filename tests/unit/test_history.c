/* What the page remembers of jobs, with a made-up clock. */
#include "dashboard/teams.h"
#include "unit.h"

enum { HOUR_MS = STEPS * STEP_MS };
static const int64_t start_ms = 1000LL * HOUR_MS;

static void add_job(struct teams *teams, const char *team, uint64_t number, size_t message_bytes,
                    int64_t now_ms)
{
    ARENA(arena);
    BUF(news);
    summary_encode(
        &(struct summary){ team, .ms = number, .run = 1, .reused = 3,
                           .messages = { arena_alloc(&arena, message_bytes), message_bytes } },
        &news);
    teams_add_job(teams, buf_span(&news), now_ms);
}

static const json_t *step_of(const json_t *hour, const char *series, size_t steps_ago)
{
    return json_array_get(json_object_get(hour, series), STEPS - 1 - steps_ago);
}

TEST(a_team_keeps_its_latest_jobs_and_sees_no_others)
{
    ARENA(arena);
    struct teams *teams = teams_new();
    struct summary job;
    struct span bytes;
    for (uint64_t i = 0; i < 10 * JOBS_PER_TEAM; i++)
        add_job(teams, "red", i, 0, start_ms);
    struct kept_jobs kept = teams_list_jobs(teams, "red", &arena);
    assert_int_equal(kept.n, JOBS_PER_TEAM);
    assert_true(teams_find_job(teams, "red", kept.at[0].key, &arena, &bytes));
    assert_true(summary_decode(bytes, &arena, &job));
    assert_int_equal(job.ms, 10 * JOBS_PER_TEAM - 1);
    assert_false(teams_find_job(teams, "blue", kept.at[0].key, &arena, &bytes));
    assert_int_equal(teams_list_jobs(teams, "blue", &arena).n, 0);
    teams_free(teams);
}

TEST(loud_teams_stay_within_the_limit_and_leave_a_quiet_one_alone)
{
    enum { LOUD_TEAMS = 20, MESSAGE_BYTES = 16 << 10 };
    ARENA(arena);
    struct teams *teams = teams_new();
    size_t kept = 0;
    add_job(teams, "quiet", 0, 0, start_ms);
    for (uint64_t i = 0; i < LOUD_TEAMS * JOBS_PER_TEAM; i++)
        add_job(teams, arena_printf(&arena, "%lu", i % LOUD_TEAMS), i, MESSAGE_BYTES, start_ms);
    for (int i = 0; i < LOUD_TEAMS; i++)
        kept += teams_list_jobs(teams, arena_printf(&arena, "%d", i), &arena).n;
    assert_in_range(kept * MESSAGE_BYTES, MOST_JOB_BYTES / 10 * 9, MOST_JOB_BYTES);
    assert_int_equal(teams_list_jobs(teams, "quiet", &arena).n, 1);
    teams_free(teams);
}

TEST(the_hour_averages_samples_and_forgets_what_is_older)
{
    struct teams *teams = teams_new();
    for (int busy = 1; busy <= 2; busy++) {
        JSON(farm, json_pack("{s:i,s:[{s:s,s:i,s:i},{s:s,s:i}]}", "queued", 9 / busy, "workers",
                             "team", "", "slots", 4, "busy", busy, "team", "red", "slots", 8));
        teams_add_sample(teams, farm, start_ms + busy);
    }
    add_job(teams, "red", 0, 0, start_ms);
    JSON(red, teams_describe_hour(teams, "red", start_ms + STEP_MS));
    JSON(blue, teams_describe_hour(teams, "blue", start_ms + STEP_MS));
    JSON(later, teams_describe_hour(teams, "red", start_ms + HOUR_MS));
    assert_true(json_number_value(step_of(red, "busy", 1)) == 1.5);
    assert_int_equal(json_integer_value(step_of(red, "queued", 1)), 9);
    assert_int_equal(json_integer_value(step_of(red, "slots", 1)), 12);
    assert_int_equal(json_integer_value(step_of(blue, "slots", 1)), 4);
    assert_int_equal(json_integer_value(step_of(red, "reused", 1)), 3);
    assert_int_equal(json_integer_value(step_of(blue, "reused", 1)), 0);
    assert_true(json_is_null(step_of(red, "slots", 0)));
    for (size_t i = 0; i < STEPS; i++)
        assert_int_equal(json_integer_value(step_of(later, "jobs", i)), 0);
    teams_free(teams);
}

TEST(the_largest_job_has_a_small_summary)
{
    enum { TEXT_BYTES = 1 << 20 };
    ARENA(arena);
    BUF(news);
    char *text = arena_alloc(&arena, TEXT_BYTES + 1);
    struct graph graph = { 0 };
    struct outcome outcome = { 0 };
    for (size_t i = 0; i < TEXT_BYTES; i++)
        text[i] = "\u20ac"[i % 3];
    for (size_t i = 0; i < GRAPH_MOST_NODES; i++) {
        LIST_ADD(&arena, &graph.nodes)->stage.tool = TOOL_CICC;
        *LIST_ADD(&arena, &outcome) =
            (struct node_outcome){ NODE_RAN,
                                   .result = { .errors = { text, TEXT_BYTES }, .worker = text } };
    }
    struct summary job = { "red", text, text, text }, read;
    summary_fill(&job, &arena, &graph, &outcome, NULL);
    summary_encode(&job, &news);
    assert_in_range(news.n, 0, 48 << 10);
    assert_true(summary_decode((struct span){ news.at, MOST_HEAD_BYTES }, NULL, &read));
    assert_true(summary_decode(buf_span(&news), &arena, &read));
    assert_true(read.is_cut);
    assert_int_equal(read.run, GRAPH_MOST_NODES);
    assert_int_equal(strlen(read.label) % 3, 0);
    assert_int_equal(read.messages.n % 3, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_team_keeps_its_latest_jobs_and_sees_no_others),
        cmocka_unit_test(loud_teams_stay_within_the_limit_and_leave_a_quiet_one_alone),
        cmocka_unit_test(the_hour_averages_samples_and_forgets_what_is_older),
        cmocka_unit_test(the_largest_job_has_a_small_summary),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
