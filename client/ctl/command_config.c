#include "base/file.h"
#include "ctl/command.h"

static void show(const struct settings *settings, bool as_json)
{
    JSON(all, json_object());
    for (enum setting setting = 0; setting < SETTINGS; setting++) {
        const char *key = setting_table[setting].key;
        json_object_set_new(all, key,
                            json_pack("{s:o,s:o}", "value", json_text(settings->values[setting]),
                                      "source", json_text(settings->sources[setting])));
        if (!as_json)
            printf("%-10s = %-24s (%s)\n", key, settings->values[setting],
                   settings->sources[setting]);
    }
    if (as_json)
        json_print(all);
}

/* Other lines stay as the user wrote them. An empty value removes the key. */
static bool change(struct invocation *invocation, const char *key, const char *value)
{
    BUF(old);
    BUF(text);
    const char *path = settings_file(&invocation->settings, invocation->arena);
    if (strpbrk(value, "\r\n") || strstr(value, " ;"))
        return err_set(&invocation->err, ERR_INVALID,
                       "the settings file cannot hold that value; use the variable");
    if (file_is_regular(path) && !file_read(path, &old, &invocation->err))
        return false;
    for (struct span rest = span_without_bom(buf_span(&old)), line; span_next_line(&rest, &line);)
        if (!span_equal(span_trim((struct span){ line.at, strcspn(line.at, "=:\n") }),
                        span_of(key)))
            buf_printf(&text, "%.*s%s", (int)line.n, line.at, span_ends(line, "\n") ? "" : "\n");
    if (*value)
        buf_printf(&text, "%s = %s\n", key, value);
    return dir_make(invocation->settings.config_dir, 0700, &invocation->err) &&
           file_save_secret(path_real(invocation->arena, path) ?: path, buf_span(&text),
                            &invocation->err);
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
    if (words.n && !setting_check(words.at[0], words.n == 2 && *words.at[1] ? words.at[1] : NULL,
                                  &setting, &invocation->err))
        return false;
    if (words.n == 2)
        return change(invocation, words.at[0], words.at[1]);
    if (words.n)
        puts(invocation->settings.values[setting]);
    else
        show(&invocation->settings, as_json);
    return true;
}
