#include "net/log.h"
#include "base/file.h"
#include "net/json.h"
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

void log_fields(const char *event, const char *const *fields)
{
    BUF(line);
    char now[32];
    struct tm parts;
    strftime(now, sizeof now, "%FT%TZ", gmtime_r(&(time_t){ time(NULL) }, &parts));
    JSON(entry, json_pack("{s:s,s:s}", "time", now, "event", event));
    for (; fields[0]; fields += 2)
        json_object_set_new(entry, fields[0], json_text(fields[1]));
    char *text = must_have(json_dumps(entry, JSON_COMPACT));
    buf_printf(&line, "%s\n", text);
    free(text);
    fd_write(STDERR_FILENO, buf_span(&line));
}
