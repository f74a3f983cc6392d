/* The store, packs, filters and workspaces, on a directory of the test's own. */
#include "base/resolver.h"
#include "graph/filter.h"
#include "graph/workspace.h"
#include "net/pack.h"
#include "unit.h"
#include <fcntl.h>
#include <unistd.h>

static struct arena arena;
static const char *dir;
static struct store store = { .owner = "team" };
static struct err err;

static int set_up(__attribute__((unused)) void **state)
{
    dir = dir_make_unique(&arena, path_temporary(), "rnvcc-test-", &err);
    store.root =
        dir ? store_root_open(&arena, path_join(&arena, dir, "store"), 1 << 30, &err) : NULL;
    return !store.root;
}

static int tear_down(__attribute__((unused)) void **state)
{
    dir_remove(dir);
    arena_release(&arena);
    return 0;
}

TEST(bytes_under_a_wrong_name_leave_no_trace)
{
    struct digest id = digest_of(span_of("right"));
    assert_false(store_put_as(&store, &id, span_of("wrong"), &err));
    assert_false(store_has(&store, &id));
    assert_true(store_put_as(&store, &id, span_of("right"), &err));
    assert_false(store_has(&(struct store){ store.root, "other-team" }, &id));
}

TEST(a_reference_serves_only_the_team_that_sent_the_chunk)
{
    BUF(text);
    BUF(whole);
    BUF(partial);
    struct chunking chunking = { 0 };
    struct chunk_index *index = chunk_index_new(&arena);
    for (int i = 0; i < 20000; i++)
        buf_printf(&text, "line number %d of the text\n", i);
    chunking_cut(buf_span(&text), &arena, &chunking);
    struct digest id = digest_of(buf_span(&text)),
                  part = digest_of((struct span){ text.at, chunking.chunks.at[0].size });
    pack_begin_blob(&whole, &id);
    pack_bytes(&whole, buf_span(&text));
    pack_end_blob(&whole);
    pack_begin_blob(&partial, &part);
    pack_reference(&partial, &chunking.chunks.at[0].id);
    pack_end_blob(&partial);
    assert_true(pack_unpack(&(struct wire){ buf_span(&whole), false }, &store, index, &err));
    assert_false(pack_unpack(&(struct wire){ buf_span(&partial), false },
                             &(struct store){ store.root, "other-team" }, index, &err));
    assert_true(pack_unpack(&(struct wire){ buf_span(&partial), false }, &store, index, &err));
    assert_true(store_has(&store, &part));
}

TEST(bodies_go_and_lines_keep_their_numbers)
{
    BUF(out);
    filter_no_bodies(
        span_of(
            "a\n#if 0\nx\n# 7\ny\n#endif\n# 9\nb\n#if 0\nz\n#endif\nc\n#if 0\n#else\nd\n#endif\n"),
        &out);
    assert_string_equal(out.at, "a\n# 9\nb\n\n\n\nc\n#if 0\n#else\nd\n#endif\n");
}

TEST(a_stage_cannot_lay_out_or_collect_files_through_its_links)
{
    BUF(encoded);
    BUF(kept);
    const char *victim = path_join(&arena, dir, "victim");
    struct digest id = { 0 };
    struct tree tree = { 0 };
    struct result result = { 0 };
    assert_true(file_replace(victim, span_of("mine"), 0600, &err) &&
                store_put(&store, span_of("theirs"), &id, &err));
    *LIST_ADD(&arena, &tree) = (struct tree_entry){ ENTRY_LINK, "/out", .target = dir };
    *LIST_ADD(&arena, &tree) = (struct tree_entry){ ENTRY_LINK, "/work/direct", .target = victim };
    *LIST_ADD(&arena, &tree) = (struct tree_entry){ ENTRY_LINK, "/work/result", .target = victim };
    *LIST_ADD(&arena, &tree) = (struct tree_entry){ ENTRY_FILE, "/out/victim", .id = id };
    tree_encode(&tree, &encoded);
    struct stage stage = { .dir = "/work" };
    assert_true(store_put(&store, buf_span(&encoded), &stage.trees[TREE_TOOLS], &err));
    for (const char *const *path = STRS("direct", "../../victim"); *path; path++)
        *LIST_ADD(&arena, &stage.inputs) = (struct stage_file){ *path, .id = id };
    LIST_ADD(&arena, &stage.outputs)->path = "result";
    struct workspace space = { &arena, &stage, &store,
                               .root = dir_make_unique(&arena, dir, "root", &err) };
    assert_true(workspace_build(&space, &err));
    assert_true(workspace_collect(&space, &(struct capture){ 0 }, &result, &err));
    assert_false(digest_is_set(&result.outputs.at[0]));
    workspace_release(&space);
    assert_true(file_read(victim, &kept, &err));
    assert_string_equal(kept.at, "mine");
}

static bool serves_the_plain_stage(struct stage stage, const char *name)
{
    struct result result = { 0 };
    strs_add(&arena, &stage.argv, name);
    result_save(&store, &stage, &result);
    assert_true(result_find(&store, &stage, &arena, &result));
    return result_find(&store, &(struct stage){ .argv = stage.argv }, &arena, &result);
}

TEST(a_stage_that_could_load_other_code_serves_only_itself)
{
    struct stage coloured = { .terminal = true }, preloading = { 0 }, quoting = { 0 };
    strs_add(&arena, &coloured.display_env, "TERM=xterm");
    strs_add(&arena, &preloading.display_env, "LD_PRELOAD=/other.so");
    quoting.trees[TREE_QUOTED] = digest_of(span_of("a tree"));
    assert_true(serves_the_plain_stage(coloured, "a"));
    assert_false(serves_the_plain_stage(preloading, "b"));
    assert_false(serves_the_plain_stage(quoting, "c"));
}

TEST(a_folder_deeper_than_any_path_is_removed)
{
    const char *top = dir_make_unique(&arena, dir, "", &err),
               *name = arena_printf(&arena, "%0200d", 0);
    FD(at, open(top, O_DIRECTORY));
    for (int depth = 0; depth < 60; depth++) {
        FD(parent, at);
        assert_int_equal(mkdirat(parent, name, 0700), 0);
        at = openat(parent, name, O_DIRECTORY);
    }
    dir_remove(top);
    assert_int_equal(access(top, F_OK), -1);
}

TEST(a_stub_looks_complete_only_at_its_end)
{
#define STUB_END "__cudaRegisterBinary(f);}\n\n#pragma GCC diagnostic pop\n"
    assert_true(filter_stub_looks_complete(span_of("__sti____cudaRegisterAll(void) {" STUB_END)));
    assert_true(filter_stub_looks_complete(span_of("__sti____cudaRegisterAll(void){" STUB_END)));
    assert_false(filter_stub_looks_complete(span_of("__sti____cudaRegisterAll(void);" STUB_END)));
    assert_false(filter_stub_looks_complete(span_of("__sti____cudaRegisterAll(void) {}\n")));
}

TEST(a_resolver_agrees_with_realpath)
{
    struct resolver resolver = { &arena };
    const char *const *names = STRS("", ".", "..", "sub", "file", "up", "far", "loop", "lost");
    assert_true(dir_make(path_join(&arena, dir, "sub/sub"), 0700, &err));
    assert_true(file_replace(path_join(&arena, dir, "sub/file"), span_of(""), 0600, &err));
    assert_int_equal(symlink("../sub/file", path_join(&arena, dir, "sub/up")), 0);
    assert_int_equal(symlink(path_join(&arena, dir, "sub/sub/"), path_join(&arena, dir, "far")), 0);
    assert_int_equal(symlink("loop", path_join(&arena, dir, "loop")), 0);
    assert_int_equal(symlink("nothing", path_join(&arena, dir, "lost")), 0);
    for (const char *const *first = names; *first; first++)
        for (const char *const *second = names; *second; second++)
            for (const char *const *third = names; *third; third++) {
                const char *path =
                    arena_printf(&arena, "%s/%s/%s/%s", dir, *first, *second, *third);
                assert_string_equal(resolver_follow(&resolver, path) ?: "none",
                                    path_real(&arena, path) ?: "none");
            }
}

#define IN_DIR(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_DIR(bytes_under_a_wrong_name_leave_no_trace),
        IN_DIR(a_reference_serves_only_the_team_that_sent_the_chunk),
        IN_DIR(a_stage_that_could_load_other_code_serves_only_itself),
        IN_DIR(a_folder_deeper_than_any_path_is_removed),
        IN_DIR(a_resolver_agrees_with_realpath),
        IN_DIR(a_stub_looks_complete_only_at_its_end),
        IN_DIR(bodies_go_and_lines_keep_their_numbers),
        IN_DIR(a_stage_cannot_lay_out_or_collect_files_through_its_links),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
