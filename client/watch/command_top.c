/* top: the page's live view, in a terminal. */
#include "base/clock.h"
#include "ctl/command.h"
#include "home/terminal.h"
#include "watch/picture.h"
#include <locale.h>
#include <unistd.h>

enum { REFRESH_MS = 1000 };

/* Leaves `view` as it was on failure. */
static bool look(struct farm *farm, json_t *view, struct err *err)
{
    JSON(status, farm_get_json(farm, "/v1/status", err));
    JSON(history, status ? farm_get_json(farm, "/v1/history", err) : NULL);
    if (!history)
        return false;
    json_object_update(view, status);
    json_object_update(view, history);
    return true;
}

static void draw(const json_t *view, const struct err *trouble)
{
    ARENA(arena);
    struct strs lines = picture_draw(
        &arena, view, trouble->code ? "; no answer, trying again" : "; q quits", screen_size());
    screen_show(&lines);
}

/* A farm that is out of reach may come back; one that refuses the token will not. */
static bool watch(struct invocation *invocation, struct farm *farm, json_t *view)
{
    struct err *err = &invocation->err;
    struct screen *screen = screen_open(invocation->arena, err);
    if (!screen)
        return false;
    bool ok = true;
    int64_t due_ms = clock_ms() + REFRESH_MS;
    for (enum screen_event event = SCREEN_NEEDS_DRAWING; ok && event != SCREEN_QUIT;) {
        draw(view, err);
        if ((event = screen_wait(screen, due_ms)) == SCREEN_TIME_IS_UP) {
            ok = look(farm, view, err) || err->code == ERR_UNREACHABLE;
            due_ms = clock_ms() + REFRESH_MS;
        }
    }
    screen_close(screen);
    return ok;
}

bool command_top(struct invocation *invocation)
{
    bool as_json = false, once = false;
    const struct command_spec spec = {
        "rnvcc top [--once] [--json]",
        "Shows the farm's workers, queue and hit rate, and your team's latest jobs, until you\n"
        "press q. If its output is no terminal, it prints them once.",
        (const struct option_spec[]){
            { "--once", NULL, "print once and end", .flag = &once }, JSON_OPTION(&as_json), { 0 } },
        OPERANDS_NONE
    };
    struct join join;
    SCOPED(farm_release)
    struct farm *farm =
        command_begin(invocation, &spec, NULL) ? command_open_farm(invocation, &join) : NULL;
    JSON(view, farm ? json_pack("{s:o}", "url", json_text(join.url)) : NULL);
    if (!view || !look(farm, view, &invocation->err))
        return false;
    if (as_json) {
        json_print(view);
        return true;
    }
    setlocale(LC_CTYPE, "");
    if (!once && terminal_can_draw(STDOUT_FILENO))
        return watch(invocation, farm, view);
    struct strs lines = picture_draw(invocation->arena, view, "",
                                     (struct screen_size){ screen_size().columns, SIZE_MAX });
    puts(strs_join(invocation->arena, &lines, "\n"));
    return true;
}
