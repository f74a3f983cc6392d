/* login, status and archs: the farm that this user belongs to. */
#include "base/env.h"
#include "base/file.h"
#include "ctl/command.h"
#include "plan/args.h"
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

struct farm *command_open_farm(struct invocation *invocation, struct join *join)
{
    const char *text = settings_join_text(&invocation->settings, invocation->arena);
    if (!text)
        err_set(&invocation->err, ERR_NOT_FOUND, NO_FARM);
    return text && join_parse(span_of(text), invocation->arena, join, &invocation->err)
               ? farm_new(join)
               : NULL;
}

bool command_save_login(struct invocation *invocation, struct span join_text)
{
    struct arena *arena = invocation->arena;
    struct err *err = &invocation->err;
    struct join join;
    if (!join_parse(join_text, arena, &join, err))
        return false;
    SCOPED(farm_release) struct farm *farm = farm_new(&join);
    JSON(status, farm_get_json(farm, "/v1/status", err));
    if (!status)
        return false;
    const json_t *token = json_object_get(status, "token");
    if (text_is(json_member_text(token, "role"), "worker"))
        return err_set(err, ERR_FORBIDDEN,
                       "the token '%s' has the role worker; a login needs the role client",
                       json_member_text(token, "name"));
    if (!dir_make(invocation->settings.config_dir, 0700, err) ||
        !file_save_secret(settings_login_file(&invocation->settings, arena),
                          span_of(join_format(arena, &join)), err))
        return false;
    printf("Logged in to %s as %s.\n", join.url,
           command_printable(arena, json_member_text(token, "name")));
    if (env_value("RNVCC_JOIN"))
        printf("RNVCC_JOIN is set, and takes the place of this login until you unset it.\n");
    return true;
}

static void read_hidden_line(struct buf *text)
{
    struct termios shown, hidden;
    char line[4096] = "";
    tcgetattr(STDIN_FILENO, &shown);
    hidden = shown;
    hidden.c_lflag = (hidden.c_lflag & ~(tcflag_t)ECHO) | ECHONL;
    fputs("Join string: ", stderr);
    tcsetattr(STDIN_FILENO, TCSANOW, &hidden);
    buf_add_text(text, fgets(line, sizeof line, stdin) ? line : "");
    tcsetattr(STDIN_FILENO, TCSANOW, &shown);
}

bool command_login(struct invocation *invocation)
{
    BUF(text);
    const struct command_spec spec = {
        "rnvcc login < JOIN-STRING",
        "Reads a join string from standard input, checks it with the farm and keeps it.\n"
        "It is no argument, because other users of this machine could see that.",
        NULL, OPERANDS_ANY
    };
    struct strs operands;
    if (!command_begin(invocation, &spec, &operands))
        return false;
    if (operands.n)
        options_refuse(&spec, "the join string comes on standard input");
    if (isatty(STDIN_FILENO))
        read_hidden_line(&text);
    else
        fd_read(STDIN_FILENO, &text);
    return command_save_login(invocation, buf_span(&text));
}

static void print_worker(struct arena *arena, const json_t *worker)
{
    size_t i;
    const json_t *item;
    printf("  %s: %lld of %lld slots busy, %lld GiB, %s\n",
           command_printable(arena, json_member_text(worker, "name")),
           json_member_number(worker, "busy"), json_member_number(worker, "slots"),
           json_member_number(worker, "memory") >> 30,
           command_printable(arena, json_member_text(worker, "processor")));
    for (const char *const *list = STRS("toolchains", "gpus"); *list; list++)
        json_array_foreach (json_object_get(worker, *list), i, item)
            printf("    %s\n", command_printable(arena, json_string_value(item) ?: ""));
}

bool command_status(struct invocation *invocation)
{
    bool as_json = false;
    const struct command_spec spec = { "rnvcc status [--json]",
                                       "Shows the farm, your token and the workers.",
                                       (const struct option_spec[]){ JSON_OPTION(&as_json), { 0 } },
                                       OPERANDS_NONE };
    struct join join;
    SCOPED(farm_release)
    struct farm *farm =
        command_begin(invocation, &spec, NULL) ? command_open_farm(invocation, &join) : NULL;
    JSON(status, farm ? farm_get_json(farm, "/v1/status", &invocation->err) : NULL);
    if (!status)
        return false;
    json_object_set_new(status, "url", json_text(join.url));
    if (as_json) {
        json_print(status);
        return true;
    }
    const json_t *token = json_object_get(status, "token"),
                 *workers = json_object_get(status, "workers");
    printf("Farm:    %s (rnvcc %s)\nToken:   %s, a %s of team %s\nJobs:    %lld, with %lld stages "
           "waiting\nWorkers: %zu\n",
           join.url, json_member_text(status, "version"),
           command_printable(invocation->arena, json_member_text(token, "name")),
           json_member_text(token, "role"), json_member_text(token, "team"),
           json_member_number(status, "jobs"), json_member_number(status, "queued"),
           json_array_size(workers));
    for (size_t i = 0; i < json_array_size(workers); i++)
        print_worker(invocation->arena, json_array_get(workers, i));
    return true;
}

static int by_version(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

bool command_list_gpus(struct farm *farm, struct arena *arena, struct strs *gpus, struct err *err)
{
    size_t i, j;
    const json_t *worker, *gpu;
    JSON(status, farm_get_json(farm, "/v1/status", err));
    json_array_foreach (json_object_get(status, "workers"), i, worker)
        json_array_foreach (json_object_get(worker, "gpus"), j, gpu) {
            const char *name = json_string_value(gpu) ?: "";
            if (text_starts(name, "sm_") && !strs_has(gpus, name))
                strs_add(arena, gpus, command_printable(arena, name));
        }
    if (gpus->n)
        qsort(gpus->at, gpus->n, sizeof *gpus->at, by_version);
    return status;
}

bool command_archs(struct invocation *invocation)
{
    bool as_json = false;
    const struct command_spec spec = { "rnvcc archs [--json]",
                                       "Prints the architectures of the farm's GPUs, for "
                                       "-DCMAKE_CUDA_ARCHITECTURES=\"$(rnvcc archs)\".",
                                       (const struct option_spec[]){ JSON_OPTION(&as_json), { 0 } },
                                       OPERANDS_NONE };
    struct join join;
    struct strs gpus = { 0 }, archs;
    SCOPED(farm_release)
    struct farm *farm =
        command_begin(invocation, &spec, NULL) ? command_open_farm(invocation, &join) : NULL;
    if (!farm || !command_list_gpus(farm, invocation->arena, &gpus, &invocation->err) ||
        !args_archs_of(&gpus, invocation->arena, &archs, &invocation->err))
        return false;
    JSON(list, json_texts(&archs));
    if (as_json)
        json_print(list);
    else
        printf("%s-real\n", strs_join(invocation->arena, &archs, "-real;"));
    return true;
}
