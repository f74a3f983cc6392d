#include "base/env.h"
#include "base/file.h"
#include "ctl/command.h"

static json_t *describe(const struct settings *settings, enum setting setting)
{
    return json_pack("{s:o,s:o}", "value", json_text(settings->values[setting]), "source",
                     json_text(settings->sources[setting]));
}

static void show(const struct settings *settings, bool as_json)
{
    JSON(all, json_object());
    for (enum setting setting = 0; setting < SETTINGS; setting++) {
        const char *key = setting_table[setting].key;
        json_object_set_new(all, key, describe(settings, setting));
        if (!as_json)
            printf("%-10s = %-24s (%s)\n", key, settings->values[setting],
                   settings->sources[setting]);
    }
    if (as_json)
        json_print(all);
}

static bool sets(struct arena *arena, struct span line, const char *key)
{
    struct span name = span_trim((struct span){ line.at, strcspn(line.at, "=:\n") });
    return text_is(text_lower(arena, span_copy(arena, name).at), key);
}

/* Other lines stay as the user wrote them. An empty value removes the key. */
static bool change(struct invocation *invocation, enum setting setting, const char *value)
{
    BUF(old);
    BUF(text);
    struct arena *arena = invocation->arena;
    struct err *err = &invocation->err;
    const struct setting_info *info = &setting_table[setting];
    const char *path = settings_file(&invocation->settings, arena);
    if (!(value = setting_parse(setting, value, arena, err)))
        return false;
    /* The file serves calls from every folder. */
    if (setting == SET_NVCC && strchr(value, '/'))
        value = path_join(arena, path_real(arena, ".") ?: ".", value);
    if (strpbrk(value, "\r\n\t") || strstr(value, " ;") || strstr(value, " #"))
        return err_set(err, ERR_INVALID, "the settings file cannot hold that value; use %s",
                       info->variable);
    if (!settings_read_file(path, &old, err))
        return false;
    for (struct span rest = buf_span(&old), line; span_next_line(&rest, &line);)
        if (!sets(arena, line, info->key))
            buf_printf(&text, "%.*s%s", (int)line.n, line.at, span_ends(line, "\n") ? "" : "\n");
    if (*value)
        buf_printf(&text, "%s = %s\n", info->key, value);
    if (env_value(info->variable))
        fprintf(stderr, "%s is set, and wins over the file until you unset it.\n", info->variable);
    return dir_make(invocation->settings.config_dir, 0700, err) &&
           file_save_secret(path_real(arena, path) ?: path, buf_span(&text), err);
}

bool command_config(struct invocation *invocation)
{
    bool as_json = false;
    const struct command_spec spec = {
        "rnvcc config [KEY [VALUE]] [--json]",
        "Shows every setting with its source, prints one, or sets one. An empty VALUE unsets it.",
        (const struct option_spec[]){ JSON_OPTION(&as_json), { 0 } }, OPERANDS_NAMES
    };
    struct strs words;
    enum setting setting = 0;
    /* A bad value in the file must not stand in the way of mending it. */
    if (!command_begin(invocation, &spec, &words) && words.n != 2)
        return false;
    if (words.n > 2)
        options_refuse(&spec, "give one key and one value");
    if (words.n && !setting_find(words.at[0], &setting, &invocation->err))
        return false;
    if (words.n == 2)
        return change(invocation, setting, words.at[1]);
    JSON(one, describe(&invocation->settings, setting));
    if (words.n && as_json)
        json_print(one);
    else if (words.n)
        puts(invocation->settings.values[setting]);
    else
        show(&invocation->settings, as_json);
    return true;
}
