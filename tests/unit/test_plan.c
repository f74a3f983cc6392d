/* The parser against plans recorded from each supported release (tests/toolkit --record). */
#include "plan/plan.h"
#include "plan/shell.h"
#include "unit.h"

/* Each step that does something, as "tool<inputs>outputs" with counts. */
static const char *shape_of(struct arena *arena, const char *release, const char *name)
{
    BUF(text);
    BUF(shape);
    struct plan plan;
    struct err err;
    assert_true(file_read(arena_printf(arena, "plans/%s/%s.txt", release, name), &text, &err));
    assert_true(plan_parse(&plan, arena, buf_span(&text), "/scratch", &err));
    EACH (item, &plan.steps) {
        const struct step *step = *item;
        if (step->kind == STEP_STAGE)
            buf_printf(&shape, "%s<%zu>%zu ", tool_name(step->tool), step->inputs.n,
                       step->outputs.n);
        else if (step->kind >= STEP_PREPROCESS)
            buf_add_text(&shape, step->kind == STEP_PREPROCESS ? "E "
                                 : step->kind == STEP_LOCAL    ? "local "
                                                               : "deps ");
        EACH (word, &step->words)
            assert_null(strstr(*word, "tmpxft"));
    }
    return arena_strdup(arena, shape.at);
}

TEST(every_release_is_understood)
{
    ARENA(arena);
    struct strs releases = dir_names(&arena, "plans");
    assert_true(releases.n >= 4);
    EACH (release, &releases) {
        assert_string_equal(
            shape_of(&arena, *release, "object"),
            "E E E deps cudafe++<1>2 cicc<2>4 ptxas<1>1 ptxas<1>1 cicc<2>4 ptxas<1>1 "
            "fatbinary<4>1 host<3>1 ");
        assert_string_equal(
            shape_of(&arena, *release, "program"),
            "E cudafe++<1>2 E cicc<2>4 ptxas<1>1 fatbinary<2>1 host<3>1 local local "
            "local local local ");
        assert_string_equal(shape_of(&arena, *release, "lto"),
                            "E cudafe++<1>2 E cicc<2>5 fatbinary<2>1 host<3>1 ");
    }
}

TEST(what_cannot_be_explained_is_refused)
{
    static const char *const plans[][2] = {
        { "#$ newtool \"a.ptx\"\n", "newtool" },
        { "#$ ptxas --new \"/scratch/tmpxft_00000001_00000000-2_a.x\" a.ptx -o a.cubin\n", "a.x" },
        { "#$ ptxas a.ptx -o a.cubin > log\n", "shell" },
        { "#$ ptxas \"a.ptx -o a.cubin\n", "shell" },
        { "#$ TOP=/cuda\n", "nothing" },
    };
    for (size_t i = 0; i < COUNT(plans); i++) {
        ARENA(arena);
        struct plan plan;
        struct err err;
        assert_false(plan_parse(&plan, &arena, span_of(plans[i][0]), "/scratch", &err));
        assert_non_null(strstr(err.text, plans[i][1]));
    }
}

TEST(words_are_split_as_a_shell_would)
{
    ARENA(arena);
    struct strs variables = { 0 }, words = { 0 };
    strs_add(&arena, &variables, "DIR=/a b");
    assert_true(shell_split(&arena, " \"$DIR/x\" -D'A=\"1 $2\"' \"\\$\\\"\\n\" a\\ b \"\"",
                            &variables, &words));
    assert_string_equal(strs_join(&arena, &words, "|"), "/a b/x|-DA=\"1 $2\"|$\"\\n|a b|");
    for (const char *const *line = STRS("$DIR", "\"$HOME\"", "a*", "\"`x`\"", "a;b", "~/x"); *line;
         line++)
        assert_false(shell_split(&arena, *line, &variables, &words));
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(every_release_is_understood),
                                        cmocka_unit_test(what_cannot_be_explained_is_refused),
                                        cmocka_unit_test(words_are_split_as_a_shell_would) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
