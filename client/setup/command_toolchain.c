#include "base/file.h"
#include "base/machine.h"
#include "ctl/command.h"
#include "home/nvcc.h"
#include "setup/progress.h"
#include "setup/shelf.h"

static struct shelf shelf_of(struct invocation *invocation)
{
    return (struct shelf){ invocation->arena, invocation->settings.toolkits_dir, &invocation->err };
}

/* The farm's toolkits that this machine can run, by name; NULL on failure. */
static json_t *get_offers(struct farm *farm, struct err *err)
{
    size_t i;
    json_t *toolkit;
    JSON(reply, farm ? farm_get_json(farm, TOOLKITS_PATH, err) : NULL);
    json_t *offers = reply ? json_object() : NULL;
    json_array_foreach (json_object_get(reply, "toolkits"), i, toolkit)
        if (shelf_is_name(json_member_text(toolkit, "name")) &&
            text_is(json_member_text(toolkit, "processor"), machine_processor()))
            json_object_set(offers, json_member_text(toolkit, "name"), toolkit);
    return offers;
}

static void mark_pulled(const struct shelf *shelf, json_t *toolkit, bool is_offered)
{
    size_t i;
    json_t *library;
    const char *name = json_member_text(toolkit, "name");
    struct strs pulled = shelf_names(shelf), libraries = shelf_libraries(shelf, name);
    const char *path = strs_has(&pulled, name) ? path_join(shelf->arena, shelf->dir, name) : NULL;
    json_object_update_new(toolkit, json_pack("{s:b,s:o,s:b}", "offered", is_offered, "path",
                                              json_text(path), "current",
                                              text_is(shelf_current(shelf), name)));
    json_array_foreach (json_object_get(toolkit, "libraries"), i, library)
        json_object_set_new(library, "pulled",
                            json_boolean(strs_has(&libraries, json_member_text(library, "name"))));
}

static void print_toolkit(struct arena *arena, const json_t *toolkit)
{
    size_t i;
    const json_t *library;
    const char *path = json_member_text(toolkit, "path");
    printf("%-24s %11s", json_member_text(toolkit, "name"),
           json_is_true(json_object_get(toolkit, "offered"))
               ? size_text((uint64_t)json_member_number(toolkit, "bytes")).text
               : "not offered");
    printf("%s%s%s\n", *path ? "  pulled to " : "", path,
           json_is_true(json_object_get(toolkit, "current")) ? " (current)" : "");
    json_array_foreach (json_object_get(toolkit, "libraries"), i, library)
        printf("  %-22s %11s%s\n", command_printable(arena, json_member_text(library, "name")),
               size_text((uint64_t)json_member_number(library, "bytes")).text,
               json_is_true(json_object_get(library, "pulled")) ? "  pulled" : "");
}

static bool explain_no_offer(struct err *err)
{
    return err_set(err, ERR_NOT_FOUND,
                   "the farm offers no toolkit for %s; its operator can add one with "
                   "'rnvcc-server --offer-toolkit DIR'",
                   machine_processor());
}

static bool list(struct invocation *invocation)
{
    bool as_json = false;
    const struct command_spec spec = { "rnvcc toolchain list [--json]",
                                       "Lists the CUDA toolkits that the farm offers, with their "
                                       "libraries, and those that are here.",
                                       (const struct option_spec[]){ JSON_OPTION(&as_json), { 0 } },
                                       OPERANDS_NONE };
    struct join join;
    const char *name;
    json_t *toolkit;
    if (!command_begin(invocation, &spec, NULL))
        return false;
    SCOPED(farm_release) struct farm *farm = command_open_farm(invocation, &join);
    JSON(offers, get_offers(farm, &invocation->err));
    JSON(rows, json_array());
    struct shelf shelf = shelf_of(invocation);
    struct strs pulled = shelf_names(&shelf);
    json_object_foreach (offers, name, toolkit)
        json_array_append(rows, toolkit);
    EACH (local, &pulled)
        if (!json_object_get(offers, *local))
            json_array_append_new(rows, json_pack("{s:s,s:[]}", "name", *local, "libraries"));
    for (size_t i = 0; (toolkit = json_array_get(rows, i)); i++) {
        mark_pulled(&shelf, toolkit, i < json_object_size(offers));
        if (!as_json)
            print_toolkit(invocation->arena, toolkit);
    }
    if (as_json && offers)
        json_print(rows);
    else if (offers && !json_object_size(offers) && !explain_no_offer(&invocation->err))
        err_report(&invocation->err);
    return offers;
}

/* The newest, unless one is named. */
static const json_t *choose_toolkit(struct invocation *invocation, json_t *offers,
                                    const char *wanted)
{
    const char *name, *newest = NULL;
    json_t *toolkit;
    struct strs names = { 0 };
    json_object_foreach (offers, name, toolkit) {
        strs_add(invocation->arena, &names, name);
        newest = !newest || strverscmp(name, newest) > 0 ? name : newest;
    }
    toolkit = json_object_get(offers, wanted ?: newest);
    if (!newest)
        explain_no_offer(&invocation->err);
    else if (!toolkit)
        err_set(&invocation->err, ERR_NOT_FOUND, "the farm offers CUDA %s, but not '%s'",
                strs_join(invocation->arena, &names, " and "), wanted);
    return toolkit;
}

static bool choose_libraries(struct invocation *invocation, const json_t *toolkit,
                             const struct strs *options, struct strs *chosen)
{
    struct arena *arena = invocation->arena;
    struct strs offered = { 0 };
    size_t i;
    const json_t *library;
    json_array_foreach (json_object_get(toolkit, "libraries"), i, library)
        strs_add(arena, &offered, json_member_text(library, "name"));
    struct strs words = strs_split(arena, text_lower(arena, strs_join(arena, options, ",")), ',');
    EACH (word, &words) {
        *word = span_copy(arena, span_trim(span_of(*word))).at;
        if (text_is(*word, "all"))
            strs_add_all(arena, chosen, offered.at);
        else if (strs_has(&offered, *word))
            strs_add(arena, chosen, *word);
        else if (**word)
            return err_set(&invocation->err, ERR_NOT_FOUND,
                           "the farm's CUDA %s has no library '%s'; it has %s",
                           json_member_text(toolkit, "name"), *word,
                           offered.n ? strs_join(arena, &offered, ", ") : "only the runtime");
    }
    return true;
}

static void report_pull(struct invocation *invocation, const struct download *download,
                        bool as_json)
{
    struct arena *arena = invocation->arena;
    const struct strs *libraries = &download->listing.libraries;
    const char *path = path_join(arena, invocation->settings.toolkits_dir, download->name);
    const char *pulled = path_join(arena, path, "bin/nvcc");
    struct nvcc used;
    struct err err;
    if (as_json) {
        JSON(result, json_pack("{s:s,s:o,s:o,s:I}", "name", download->name, "path", json_text(path),
                               "libraries", json_texts(libraries), "fetched_bytes",
                               (json_int_t)download->fetched_bytes));
        json_print(result);
        return;
    }
    printf("CUDA %s%s%s is in %s, under NVIDIA's licence.\n", download->name,
           libraries->n ? " with " : "",
           command_printable(arena, strs_join(arena, libraries, ", ")), path);
    if (libraries->n)
        printf("Programs find these with LD_LIBRARY_PATH=%s\n",
               path_real(arena, path_join(arena, path, "lib64")) ?: path_join(arena, path, "lib"));
    bool is_found = nvcc_find(&used, arena, &invocation->settings, "rnvcc", NULL, &err);
    if (is_found && text_is(path_real(arena, used.path), path_real(arena, pulled)))
        printf("rnvcc now uses it. For CMake: -DCMAKE_CUDA_COMPILER=%s\n",
               path_sibling(arena, "rnvcc"));
    else
        printf("rnvcc still uses %s. To change that: rnvcc config nvcc '%s'\n",
               is_found ? used.path : "the setting nvcc", pulled);
}

static bool pull(struct invocation *invocation)
{
    bool as_json = false;
    struct strs with = { 0 }, names, libraries = { 0 };
    const struct command_spec spec = {
        "rnvcc toolchain pull [VERSION] [--with LIBRARY,...] [--json]",
        "Brings the farm's newest CUDA toolkit, or that version: the compiler, the headers and "
        "the\n"
        "runtime. rnvcc uses it where it finds no other nvcc. Running it again carries on after a\n"
        "break, adds libraries, and mends damaged files.",
        (const struct option_spec[]){
            { "--with", "LIBRARY,...", "these too, such as cufft,cublas; or all", .list = &with },
            JSON_OPTION(&as_json),
            { 0 } },
        OPERANDS_NAMES
    };
    struct join join;
    if (!command_begin(invocation, &spec, &names))
        return false;
    if (names.n > 1)
        options_refuse(&spec, "name one version; libraries go after --with, between commas");
    SCOPED(farm_release) struct farm *farm = command_open_farm(invocation, &join);
    JSON(offers, get_offers(farm, &invocation->err));
    const json_t *toolkit =
        offers ? choose_toolkit(invocation, offers, names.n ? names.at[0] : NULL) : NULL;
    if (!toolkit || !choose_libraries(invocation, toolkit, &with, &libraries))
        return false;
    struct shelf shelf = shelf_of(invocation);
    struct download download = { farm, json_member_text(toolkit, "name") };
    if (!shelf_pull(&shelf, &download, &libraries))
        return err_wrap(&invocation->err, "cannot pull CUDA %s", download.name);
    report_pull(invocation, &download, as_json);
    return true;
}

static bool remove_pulled(struct invocation *invocation)
{
    const struct command_spec spec = { "rnvcc toolchain remove VERSION",
                                       "Deletes a pulled toolkit, or what has come of one so far.",
                                       NULL, OPERANDS_NAMES };
    struct strs names;
    if (!command_begin(invocation, &spec, &names))
        return false;
    if (names.n != 1)
        options_refuse(&spec, "name one version");
    struct shelf shelf = shelf_of(invocation);
    return shelf_remove(&shelf, names.at[0]);
}

bool command_toolchain(struct invocation *invocation)
{
    static const struct {
        const char *name;
        bool (*run)(struct invocation *);
    } actions[] = { { "list", list }, { "pull", pull }, { "remove", remove_pulled } };
    const struct command_spec spec = { "rnvcc toolchain list|pull|remove ...",
                                       "Brings the farm's CUDA toolkit to a machine that has none. "
                                       "Each action has its own --help.",
                                       NULL, OPERANDS_NONE };
    struct err *err = &invocation->err;
    for (size_t i = 0; i < COUNT(actions); i++)
        if (text_is(invocation->argv[0], actions[i].name)) {
            invocation->argv++;
            /* An error may quote the farm's names of files. */
            return actions[i].run(invocation) ||
                   err_set(err, err->code, "%s", command_printable(invocation->arena, err->text));
        }
    options_parse(invocation->arena, &spec, invocation->argv);
    options_refuse(&spec, "name an action");
}
