/* terminal.h: what a stream can show. */
#pragma once
#include <stdbool.h>

/* Whether it is a terminal that takes escape sequences. */
bool terminal_can_draw(int fd);
/* The same, unless NO_COLOR is set. */
bool terminal_has_colour(int fd);
