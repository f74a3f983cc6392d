#include "base/clock.h"
#include "base/env.h"
#include "base/thread.h"
#include "home/commands.h"
#include "wrapper/conclude.h"
#include "wrapper/interrupt.h"
#include "wrapper/prepare.h"
#include "wrapper/record.h"
#include "wrapper/verify.h"
#include <fcntl.h>
#include <unistd.h>

#define COMMAND_NAME(name, summary) #name,
#define PLAIN_PATH_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
enum { PASS_THROUGH = -1 };

static int run_command(struct arena *arena, char **argv)
{
    struct err err;
    const char *program = path_sibling(arena, "rnvcc-ctl");
    execv(program, argv);
    err_errno(&err, "cannot run '%s'", program);
    return err_report(&err);
}

static int give_up(struct call *call, const struct err *err)
{
    call->entry.route = ROUTE_FAILED;
    return err_report(err);
}

static int blame_machine(struct call *call, const struct err *err)
{
    call->entry.reason = REASON_NONE;
    call_note_reason(call, REASON_LOCAL_FAULT, err->text);
    return PASS_THROUGH;
}

/* Lets -arch=native mean the farm's GPUs. */
static bool resolve_native(struct call *call, struct err *err)
{
    struct strs gpus, archs;
    if (!call_list_gpus(call, &gpus, err) || !args_archs_of(&gpus, call->arena, &archs, err))
        return err_wrap(err, "cannot resolve -arch=native");
    args_read(&call->args, call->arena, call->args.given.at, &archs);
    return true;
}

/* Its path goes into shell text and LD_PRELOAD, which have no way to quote everything. */
static bool make_scratch(struct call *call, struct err *err)
{
    const char *parent = path_real(call->arena, path_temporary());
    if (parent && parent[strspn(parent, PLAIN_PATH_LETTERS)])
        parent = "/tmp";
    if (!(call->scratch =
              dir_make_unique(call->arena, parent ? parent : path_temporary(), "rnvcc-", err)))
        return false;
    interrupt_watch(call->scratch);
    return true;
}

static int compile(struct call *call, const struct identity *identity)
{
    struct execution execution = { 0 };
    struct err err;
    int status;
    call_find_farm(call);
    FD(answer, record_ask_farm(call, identity));
    if (!prepare_plan(call))
        return PASS_THROUGH;
    if (record_replay_from_farm(call, identity, answer))
        return 0;
    if (!prepare_inputs(call, &err) || !execute(call, &execution, &err))
        return execution.on_farm ? give_up(call, &err) : blame_machine(call, &err);
    if (!conclude(call, &execution, &status, &err))
        return call->effects.messages.n ? give_up(call, &err) : blame_machine(call, &err);
    if (call->entry.route == ROUTE_LOCAL && !call->farm.dir)
        call_note_reason(call, REASON_NO_FARM, NULL);
    if (!status)
        record_save(call, identity, execution.on_farm);
    return status;
}

static int answer(struct call *call)
{
    struct identity identity;
    struct err err;
    if (call->args.native && text_is(call->settings.values[SET_NATIVE], "farm") &&
        !resolve_native(call, &err))
        return give_up(call, &err);
    if (call->args.pass_through) {
        call_note_reason(call, call->args.pass_through, call->args.detail);
        return PASS_THROUGH;
    }
    if (!call_open_cache(call, &err))
        return blame_machine(call, &err);
    if (!identity_init(&identity, call)) {
        call_note_reason(call, REASON_SPECIAL_FILE, call->entry.files);
        return PASS_THROUGH;
    }
    bool is_hit = record_replay_local(call, &identity),
         verifies = setting_is_on(&call->settings, SET_VERIFY);
    if (is_hit && !verifies)
        return 0;
    if (!make_scratch(call, &err))
        return is_hit ? 0 : blame_machine(call, &err);
    int status = is_hit ? 0 : compile(call, &identity);
    if (verifies && status != PASS_THROUGH && call->entry.route != ROUTE_FAILED &&
        (!is_hit || prepare_plan(call)))
        verify(call, status);
    dir_remove(call->scratch);
    store_root_trim(call->cache.root);
    return status;
}

static int pass_through(struct call *call)
{
    struct err err;
    struct strs argv = { 0 }, env = env_current(call->arena);
    if (call->args.has_farm_archs) {
        argv = call_nvcc_command(call, &env);
    } else {
        strs_add(call->arena, &argv, call->nvcc.name);
        strs_add_all(call->arena, &argv, call->args.given.at);
    }
    stop_signals_unblock();
    execve(call->nvcc.path, (char *const *)argv.at, (char *const *)env.at);
    err_errno(&err, "cannot run '%s'", call->nvcc.path);
    return err_report(&err);
}

static void call_release(struct call *call)
{
    for (size_t i = 0; call->work && i < call->plan.steps.n; i++)
        arena_release(&call->work[i].arena);
}

int main(int argc, char **argv)
{
    ARENA(arena);
    SCOPED(call_release)
    struct call call = { .arena = &arena, .entry.began_ms = (uint64_t)clock_wall_ms() };
    struct err err;
    bool is_own_name = argc > 0 && text_is(path_base(argv[0]), "rnvcc");
    if (argc < 1 ||
        (is_own_name && (argc == 1 || text_matches(argv[1], STRS(COMMANDS(COMMAND_NAME) NULL)))))
        return run_command(&arena, argv);
    /* A closed standard stream would otherwise be the next file opened. */
    for (int fd; (fd = open("/dev/null", O_RDWR)) >= 0 && (fd <= STDERR_FILENO || close(fd));)
        continue;
    const char *named = argc > 1 && nvcc_is_named_by(argv[1]) ? argv[1] : NULL;
    if (!settings_load(&call.settings, &arena, &err) ||
        !nvcc_find(&call.nvcc, &arena, &call.settings, argv[0], named, &err))
        return err_report(&err);
    args_read(&call.args, &arena, (const char *const *)argv + (named ? 2 : 1), NULL);
    call.entry.files = strs_join(
        &arena, call.args.cuda_inputs.n ? &call.args.cuda_inputs : &call.args.inputs, " ");

    int status = answer(&call);
    /* If a signal is being handled, that is how this process ends. */
    interrupt_hold();
    call.entry.route = status == PASS_THROUGH ? ROUTE_PASSTHROUGH : call.entry.route;
    call.entry.dir = call.site.dir;
    call.entry.ms = (uint64_t)clock_wall_ms() - call.entry.began_ms;
    journal_add(&call.settings, &call.entry);
    return status == PASS_THROUGH ? pass_through(&call) : status;
}
