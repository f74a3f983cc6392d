/* The subcommands and the agent. They live apart from the wrapper because linking libcurl would
 * cost every compile 5 ms. */
#include "ctl/agent.h"
#include "ctl/command.h"

#define COMMAND_ROW(name, summary) { #name, summary, command_##name },
static const struct {
    const char *name, *summary;
    bool (*run)(struct invocation *);
} commands[] = { COMMANDS(COMMAND_ROW) };

bool command_begin(struct invocation *invocation, const struct command_spec *spec,
                   struct strs *operands)
{
    struct strs found = options_parse(invocation->arena, spec, invocation->argv);
    if (operands)
        *operands = found;
    return settings_load(&invocation->settings, invocation->arena, &invocation->err);
}

const char *command_printable(struct arena *arena, const char *text)
{
    char *copy = arena_strdup(arena, text);
    for (char *at = copy; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\177')
            *at = '?';
    return copy;
}

bool command_help(struct invocation *invocation)
{
    const struct command_spec spec = { "rnvcc help", "Lists rnvcc's commands.", NULL,
                                       OPERANDS_NONE };
    options_parse(invocation->arena, &spec, invocation->argv);
    printf("rnvcc " RNVCC_VERSION ": nvcc, with the work done on a farm\n\n"
           "Usage: rnvcc [/path/to/nvcc] NVCC-ARGUMENTS\n"
           "       rnvcc COMMAND [--help]\n\n");
    for (size_t i = 0; i < COUNT(commands); i++)
        printf("  %-9s %s\n", commands[i].name, commands[i].summary);
    return true;
}

int main(int argc, char **argv)
{
    ARENA(arena);
    const char *name = argc > 1 ? argv[1] : "help";
    struct invocation invocation = { .arena = &arena, .argv = argv + (argc > 1 ? 2 : argc) };
    if (text_is(name, "agent"))
        return agent_start();
    for (size_t i = 0; i < COUNT(commands); i++)
        if (text_is(name, commands[i].name))
            return commands[i].run(&invocation) ? invocation.status : err_report(&invocation.err);
    err_set(&invocation.err, ERR_INVALID, "there is no command '%s'; 'rnvcc help' lists them",
            name);
    return err_report(&invocation.err);
}
