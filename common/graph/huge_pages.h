/* huge_pages.h: a compiler touches hundreds of megabytes once, page by page. With transparent huge
 * pages it runs faster and writes the same bytes. preload_pages.c asks for them inside the tool. */
#pragma once
#include <stdbool.h>

/* Set in a tool's environment, where it wakes preload_pages.c. */
#define HUGE_PAGES_SIGNAL "RNVCC_TAKE_HUGE_PAGES"
enum { HUGE_PAGE = 2 << 20 };

/* Whether they make tools faster on this machine, unless RNVCC_HUGE_PAGES says on or off. */
bool huge_pages_help(void);
