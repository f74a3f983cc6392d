#include "wrapper/call.h"
#include "base/clock.h"
#include "base/env.h"
#include "wrapper/interrupt.h"
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

bool call_open_cache(struct call *call, struct err *err)
{
    call->cache =
        (struct store){ settings_open_cache(&call->settings, call->arena, err), CACHE_OWNER };
    if (!call->cache.root)
        return false;
    call->terminal = isatty(STDERR_FILENO);
    return site_init(&call->site, call->arena, call->settings.cache_dir,
                     setting_text(&call->settings, SET_BASE_DIR)) ||
           err_errno(err, "cannot find the current folder");
}

void call_find_farm(struct call *call)
{
    const char *join = call->farm.dir ? NULL : settings_join_text(&call->settings, call->arena);
    if (join)
        call->farm =
            (struct agent_link){ agent_dir(&call->settings, call->arena, join),
                                 text_is(call->settings.values[SET_FALLBACK], "never"), false };
}

bool call_list_gpus(struct call *call, struct strs *gpus, struct err *err)
{
    struct wire reply;
    call_find_farm(call);
    if (!call->farm.dir)
        return err_set(err, ERR_NOT_FOUND, NO_FARM);
    /* No local work can stand in for the answer, so it is worth a wait. */
    struct agent_link link = { call->farm.dir, .insist = true };
    if (!agent_ask(&link, AGENT_LIST_GPUS, span_of(""), call->arena, &reply, err))
        return false;
    *gpus = get_texts(&reply, call->arena);
    return true;
}

uint64_t call_elapsed_ms(const struct call *call)
{
    uint64_t now = (uint64_t)clock_wall_ms();
    return now > call->entry.began_ms ? now - call->entry.began_ms : 0;
}

struct lap *call_add_lap(struct call *call, enum lap_kind kind, uint64_t began_ms)
{
    struct lap *lap = LIST_ADD(call->arena, &call->entry.timeline);
    *lap = (struct lap){ kind, .asked = began_ms, began_ms, began_ms, UINT64_MAX };
    lap_end_by(lap, call_elapsed_ms(call));
    return lap;
}

bool call_note_reason(struct call *call, enum reason reason, const char *detail)
{
    if (!call->entry.reason) {
        call->entry.reason = reason;
        call->entry.detail = detail ? arena_strdup(call->arena, detail) : NULL;
    }
    return false;
}

void call_offer_file(struct call *call, const struct digest *id, const char *path)
{
    if (map_get(&call->files, digest_span(id)))
        return;
    map_put(call->arena, &call->files, span_copy(call->arena, digest_span(id)),
            path_join(call->arena, call->site.dir, path));
    *LIST_ADD(call->arena, &call->file_ids) = *id;
}

const char *call_share(const struct call *call, const char *text)
{
    return text ? site_share(&call->site, call->arena, text) : NULL;
}

struct strs call_share_words(const struct call *call, const struct strs *words)
{
    struct strs shared = { 0 };
    EACH (word, words)
        strs_add(call->arena, &shared,
                 args_is_definition(word == words->at ? "" : word[-1], *word)
                     ? *word
                     : call_share(call, *word));
    return shared;
}

struct strs call_nvcc_command(const struct call *call, struct strs *env)
{
    struct strs argv = { 0 };
    strs_add(call->arena, &argv, call->nvcc.name);
    strs_add_all(call->arena, &argv, call->args.for_plan.at);
    *env = env_current(call->arena);
    if (call->args.plan_has_all) {
        env_set(call->arena, env, "NVCC_PREPEND_FLAGS", NULL);
        env_set(call->arena, env, "NVCC_APPEND_FLAGS", NULL);
    }
    return argv;
}

const char *call_logical_dir(const struct call *call)
{
    const char *dir = env_value("PWD"), *real = call->site.dir;
    if (!dir || *dir != '/' || text_is(dir, real) || !text_is(path_real(call->arena, dir), real))
        return NULL;
    return text_is(call_share(call, dir), call_share(call, real)) ? NULL : dir;
}

struct strs call_display_env(const struct call *call)
{
    struct strs env = { 0 };
    struct winsize size;
    for (const char *const *name = STRS(COLOUR_VARIABLES); *name; name++)
        env_set(call->arena, &env, *name, getenv(*name));
    if (!call->terminal)
        return env;
    for (const char *const *name = STRS(TERMINAL_VARIABLES); *name; name++)
        env_set(call->arena, &env, *name, getenv(*name));
    /* gcc cuts the lines that it quotes to the width of the terminal on its standard input. */
    if (!getenv("COLUMNS") && ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col)
        env_set(call->arena, &env, "COLUMNS", arena_printf(call->arena, "%u", size.ws_col));
    return env;
}

void call_say(struct call *call, int stream, struct span text)
{
    if (!text.n)
        return;
    *LIST_ADD(call->arena, &call->effects.messages) = (struct message){ stream, text };
    fd_write(stream, site_localise(&call->site, call->arena, text));
}

static bool write_output(const char *path, struct span bytes, struct err *err)
{
    struct stat status;
    interrupt_hold();
    /* Such as /dev/null, or a link, which must stay what it is. */
    bool in_place = lstat(path, &status) == 0 && !S_ISREG(status.st_mode);
    FD(fd, in_place ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666) : -1);
    bool ok = in_place
                  ? (fd >= 0 && fd_write(fd, bytes)) || err_errno(err, "cannot write '%s'", path)
                  : file_replace(path, bytes, 0666, err);
    interrupt_allow();
    return ok;
}

bool call_install(struct call *call, struct output output, struct err *err)
{
    VIEW(blob);
    if (!store_view(&call->cache, &output.id, &blob, err))
        return false;
    *LIST_ADD(call->arena, &call->effects.outputs) = output;
    return write_output(
        site_localise(&call->site, call->arena, span_of(output.path)).at,
        output.names_paths ? site_localise(&call->site, call->arena, blob.bytes) : blob.bytes, err);
}
