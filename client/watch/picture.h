/* picture.h: what `rnvcc top` shows of a farm. */
#pragma once
#include "net/json.h"
#include "watch/screen.h"

/* `farm` has the members of /v1/status and /v1/history, and "url". `note` ends the first line. */
struct strs picture_draw(struct arena *arena, const json_t *farm, const char *note,
                         struct screen_size size);
