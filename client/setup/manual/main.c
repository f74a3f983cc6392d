/* Run by the build: writes a program's man page and its completion for bash and zsh, from the
 * tables that the program parses its arguments with. */
#include "base/file.h"
#include "setup/manual/topic.h"
#include <stdio.h>

static bool write_file(const char *path, void (*print)(const struct topic *),
                       const struct topic *program, struct span ending, struct err *err)
{
    if (!freopen(path, "w", stdout))
        return err_errno(err, "cannot write '%s'", path);
    print(program);
    fwrite(ending.at, 1, ending.n, stdout);
    return (fflush(stdout) == 0 && !ferror(stdout)) || err_errno(err, "cannot write '%s'", path);
}

int main(int argc, char **argv)
{
    ARENA(arena);
    BUF(ending);
    const struct command_spec spec = { "write-manual PROGRAM LAST-SECTIONS MAN BASH ZSH",
                                       "Reads the first two files, and writes the other three.",
                                       NULL, OPERANDS_NAMES };
    struct strs paths = options_parse(&arena, &spec, argv + (argc > 0));
    struct topic program;
    struct err err;
    if (paths.n != 5)
        options_refuse(&spec, "name five files");
    bool ok =
        topic_load(&program, &arena, path_dir(&arena, paths.at[0]), path_base(paths.at[0]), &err) &&
        file_read(paths.at[1], &ending, &err) &&
        write_file(paths.at[2], print_man, &program, buf_span(&ending), &err) &&
        write_file(paths.at[3], print_bash, &program, span_of(""), &err) &&
        write_file(paths.at[4], print_zsh, &program, span_of(""), &err);
    return ok ? 0 : err_report(&err);
}
