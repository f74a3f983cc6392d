#include "home/terminal.h"
#include "base/env.h"
#include <unistd.h>

bool terminal_can_draw(int fd)
{
    return isatty(fd) && !text_is(env_value("TERM"), "dumb");
}

bool terminal_has_colour(int fd)
{
    return terminal_can_draw(fd) && !env_value("NO_COLOR");
}
