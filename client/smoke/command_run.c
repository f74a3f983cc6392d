#include "base/env.h"
#include "smoke/gpu_job.h"
#include "smoke/program.h"
#include <stdlib.h>
#include <unistd.h>

/* As timeout and env have them, apart from any status that a program is likely to give. */
enum { STATUS_LIMIT = 124, STATUS_NOT_RUN = 125, DEFAULT_SECONDS = 600 };

struct run {
    struct gpu_job job;
    struct strs files, outputs, variables, flags;
    struct stage stage;
    struct tree_builder tree;
    const char *scratch;
    struct err *err;
};

static void run_release(struct run *run)
{
    if (run->scratch)
        dir_remove(run->scratch);
    gpu_job_release(&run->job);
}

static const char *build_program(struct run *run, const char *source)
{
    struct arena *arena = run->job.call.arena;
    struct strs argv = { 0 };
    if (!(run->scratch = dir_make_unique(arena, path_temporary(), "rnvcc-", run->err)))
        return NULL;
    const char *program = path_join(arena, run->scratch, "program");
    strs_add_all(arena, &argv, STRS(path_sibling(arena, "rnvcc"), "-o", program, source));
    strs_add_all(arena, &argv, run->flags.at);
    if (!tool_flag(&run->flags,
                   STRS("-arch*", "--gpu-architecture*", "-gencode*", "--generate-code*")))
        strs_add(arena, &argv, arena_printf(arena, "-arch=%s", run->job.arch));
    struct proc proc = { .argv = argv.at };
    if (!proc_start(&proc, run->err))
        return NULL;
    return !proc_wait(&proc) || err_set(run->err, ERR_INVALID, "cannot compile '%s'", source)
               ? program
               : NULL;
}

static void add_walked(void *builder, const char *path, const struct stat *status)
{
    (void)status;
    tree_add_contents(builder, arena_strdup(((struct tree_builder *)builder)->call->arena, path));
}

static bool add_data(struct run *run)
{
    struct arena *arena = run->job.call.arena;
    EACH (path, &run->files) {
        if (access(*path, R_OK) < 0)
            return err_errno(run->err, "cannot read '%s'", *path);
        /* The slash leads through a link to a folder. */
        dir_walk(file_is_regular(*path) ? *path : arena_printf(arena, "%s/", *path), add_walked,
                 &run->tree);
    }
    EACH (path, &run->outputs)
        LIST_ADD(arena, &run->stage.outputs)->path = *path;
    EACH (variable, &run->variables) {
        const char *name = env_name(arena, *variable), *equals = strchr(*variable, '=');
        env_set(arena, &run->stage.env, name, equals ? equals + 1 : getenv(name));
    }
    return true;
}

static bool prepare(struct run *run, const struct strs *command)
{
    struct call *call = &run->job.call;
    const char *name = command->at[0], *program = name;
    if (text_ends(name, ".cu") && !(program = build_program(run, name)))
        return false;
    if (!file_is_regular(program) && !(program = path_which(call->arena, name, getenv("PATH"))))
        return err_set(run->err, ERR_NOT_FOUND, "there is no program '%s'", name);
    run->tree.call = call;
    run->stage.argv = env_copy(call->arena, command);
    run->stage.argv.at[0] = program = path_join(call->arena, call->site.dir, program);
    return add_data(run) && program_add(&run->tree, program, &run->stage.env, run->err) &&
           tree_finish(&run->tree, &run->stage.trees[TREE_TOOLS], run->err);
}

static bool bring_back(struct run *run, const struct result *result)
{
    struct call *call = &run->job.call;
    for (size_t i = 0; i < run->outputs.n; i++) {
        struct output output = { run->outputs.at[i], result->outputs.at[i], false };
        if (!digest_is_set(&output.id) && !result->status)
            return err_set(run->err, ERR_NOT_FOUND, "the program did not write '%s'", output.path);
        if (digest_is_set(&output.id) &&
            !(dir_make(path_dir(call->arena, output.path), 0777, run->err) &&
              call_install(call, output, run->err)))
            return false;
    }
    return true;
}

bool command_run(struct invocation *invocation)
{
    SCOPED(run_release)
    struct run run = { .stage = { TOOL_RUN, .gpu.seconds = DEFAULT_SECONDS },
                       .err = &invocation->err };
    const struct command_spec spec = {
        "rnvcc run [OPTION...] PROGRAM|FILE.cu [ARGUMENT...]",
        "Runs a program on a GPU of the pool, with its shared libraries, and gives its output and\n"
        "its exit status. That is 124 past a limit such as --timeout, and 125 if it could not run.",
        (const struct option_spec[]){
            GPU_OPTIONS(&run.job),
            { "--file", "PATH", "send this file or folder too", .list = &run.files },
            { "--output", "FILE", "bring this file back", .list = &run.outputs },
            { "--env", "NAME[=VALUE]", "set a variable; none is passed on otherwise",
              .list = &run.variables },
            { "--timeout", "SECONDS", "the longest that it may run (600)",
              .number = &run.stage.gpu.seconds },
            { "--nvcc", "FLAG", "one more flag for compiling FILE.cu", .list = &run.flags },
            { 0 } },
        OPERANDS_COMMAND
    };
    struct strs command;
    struct result result = { 0 };
    if (!command_begin(invocation, &spec, &command))
        return false;
    if (!command.n)
        options_refuse(&spec, "name a program");
    if (gpu_job_open(&run.job, invocation) && prepare(&run, &command) &&
        gpu_job_run(&run.job, command.at[0], run.stage, &result, run.err)) {
        fd_write(STDOUT_FILENO, result.out);
        fd_write(STDERR_FILENO, result.errors);
        invocation->status = result.status;
        if (bring_back(&run, &result))
            return true;
    }
    err_report(run.err);
    invocation->status = run.err->code == ERR_LIMIT ? STATUS_LIMIT : STATUS_NOT_RUN;
    return true;
}
