/* command.h: the subcommands, and what several of them share. */
#pragma once
#include "base/options.h"
#include "home/commands.h"
#include "home/settings.h"
#include "net/farm.h"
#include "net/json.h"

struct invocation {
    struct arena *arena;
    char **argv; /* after the command's name */
    struct settings settings;
    struct err err;
    int status; /* the exit status, if the command gives true */
};

#define DECLARE_COMMAND(name, summary) bool command_##name(struct invocation *invocation);
COMMANDS(DECLARE_COMMAND)

#define JSON_OPTION(target)                                                                        \
    {                                                                                              \
        "--json", NULL, "print JSON", .flag = (target)                                             \
    }
/* Parses the arguments and then loads the settings. */
bool command_begin(struct invocation *invocation, const struct command_spec *spec,
                   struct strs *operands);
/* The farm that the user is logged in to; NULL on failure. */
struct farm *command_open_farm(struct invocation *invocation, struct join *join);
/* Each kind of GPU that the farm has, as "sm_NN MODEL", the newest last. */
bool command_list_gpus(struct farm *farm, struct arena *arena, struct strs *gpus, struct err *err);
/* Checks the join string with its farm, and keeps it. */
bool command_save_login(struct invocation *invocation, struct span join_text);
/* For a terminal: control characters become '?'. */
const char *command_printable(struct arena *arena, const char *text);
