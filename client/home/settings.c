#include "home/settings.h"
#include "base/env.h"
#include "base/store.h"
#include <ini.h>
#include <unistd.h>

#define NO_BREAK_SPACE "\xc2\xa0"
#define ON_WORDS "1", "true", "yes", "on"

static bool is_fallback(const char *value)
{
    return text_matches(value, STRS("local", "never"));
}

static bool is_base_dir(const char *value)
{
    return !*value || (*value == '/' && value[strspn(value, "/")]);
}

static bool is_number(const char *value)
{
    uint64_t number;
    return text_to_size(value, &number);
}

static bool is_anything(const char *value)
{
    return value;
}

static bool is_native(const char *value)
{
    return text_matches(value, STRS("local", "farm"));
}

static bool is_switch(const char *value)
{
    return text_matches(value, STRS(ON_WORDS, "0", "false", "no", "off"));
}

const struct setting_info setting_table[SETTINGS] = {
    [SET_FALLBACK] = { "fallback", "RNVCC_FALLBACK", "local", "local or never", is_fallback,
                       "Where a compile finishes if the farm fails" },
    [SET_BASE_DIR] = { "base_dir", "RNVCC_BASE_DIR", "", "an absolute path other than /",
                       is_base_dir,
                       "The root of the checkout, to share results between checkouts" },
    [SET_CACHE_SIZE] = { "cache_size", "RNVCC_CACHE_SIZE", "5G", "a size such as 500M or 20G",
                         is_number, "The limit of the local cache" },
    [SET_NVCC] = { "nvcc", "RNVCC_NVCC", "", "the path of nvcc", is_anything,
                   "The real compiler, if not the first that rnvcc finds" },
    [SET_NATIVE] = { "native", "RNVCC_NATIVE", "local", "local or farm", is_native,
                     "Whose GPUs -arch=native means" },
    [SET_VERIFY] = { "verify", "RNVCC_VERIFY", "off", "on or off", is_switch,
                     "Whether each compile is compared with plain nvcc" },
    [SET_LOCAL_JOBS] = { "local_jobs", "RNVCC_LOCAL_JOBS", "0",
                         "a number, or 0 to follow cores and memory", is_number,
                         "The most preprocessors and local stages at once" },
};

static const char *xdg_dir(struct arena *arena, const char *variable, const char *below_home)
{
    const char *dir = env_value(variable), *home = env_value("HOME");
    if (dir && *dir == '/')
        return path_join(arena, dir, "rnvcc");
    return arena_printf(arena, "%s/%s/rnvcc", home ? home : "/nonexistent", below_home);
}

void settings_locate(struct settings *settings, struct arena *arena)
{
    const char *home = env_value("RNVCC_HOME");
    if (home) {
        home = *home == '/' ? home : path_join(arena, path_real(arena, ".") ?: "/", home);
        settings->config_dir = settings->state_dir = home;
        settings->cache_dir = path_join(arena, home, "cache");
    } else {
        settings->config_dir = xdg_dir(arena, "XDG_CONFIG_HOME", ".config");
        settings->state_dir = xdg_dir(arena, "XDG_STATE_HOME", ".local/state");
        settings->cache_dir = xdg_dir(arena, "XDG_CACHE_HOME", ".cache");
    }
    settings->toolkits_dir =
        path_join(arena, home ?: xdg_dir(arena, "XDG_DATA_HOME", ".local/share"), "toolkits");
    settings->run_dir = path_join(arena, settings->state_dir, "run");
}

static size_t edit_distance(const char *a, const char *b)
{
    ARENA(arena);
    size_t n = strlen(b), *row = NEW(&arena, size_t, n + 1);
    for (size_t j = 0; j <= n; j++)
        row[j] = j;
    for (; *a; a++)
        for (size_t j = 1, diagonal = row[0]++; j <= n; j++) {
            size_t replaced = diagonal + (*a != b[j - 1]);
            size_t shifted = (row[j] < row[j - 1] ? row[j] : row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = replaced < shifted ? replaced : shifted;
        }
    return row[n];
}

bool setting_find(const char *key, enum setting *setting, struct err *err)
{
    ARENA(arena);
    const char *plain = text_lower(&arena, key);
    *setting = 0;
    for (enum setting other = 1; other < SETTINGS; other++)
        if (edit_distance(plain, setting_table[other].key) <
            edit_distance(plain, setting_table[*setting].key))
            *setting = other;
    const char *nearest = setting_table[*setting].key;
    return text_is(plain, nearest) ||
           err_set(err, ERR_INVALID, "there is no setting '%s'; did you mean '%s'?", key, nearest);
}

const char *setting_parse(enum setting setting, const char *value, struct arena *arena,
                          struct err *err)
{
    const struct setting_info *info = &setting_table[setting];
    struct span text = span_trim(span_of(value));
    if (text.n >= 2 && strchr("\"'", text.at[0]) && text.at[text.n - 1] == text.at[0])
        text = (struct span){ text.at + 1, text.n - 2 };
    value = span_copy(arena, text).at;
    if (!*value || info->is_valid(value))
        return value;
    if (info->is_valid(text_lower(arena, value)))
        return text_lower(arena, value);
    err_set(err, ERR_INVALID, "%s takes %s, not '%s'", info->key, info->accepts, value);
    return NULL;
}

struct loading {
    struct settings *settings;
    struct arena *arena;
    const char *source;
    struct err *err;
};

static int assign(void *context, const char *section, const char *key, const char *value)
{
    struct loading *loading = context;
    enum setting setting;
    (void)section;
    if (loading->err->code || !setting_find(key, &setting, loading->err) ||
        !(value = setting_parse(setting, value, loading->arena, loading->err)))
        return false;
    if (*value) {
        loading->settings->values[setting] = value;
        loading->settings->sources[setting] = loading->source;
    }
    return true;
}

bool settings_read_file(const char *path, struct buf *text, struct err *err)
{
    BUF(raw);
    if (file_is_regular(path) && !file_read(path, &raw, err))
        return false;
    if (raw.n && strlen(raw.at) != raw.n)
        return err_set(err, ERR_INVALID, "%s is not UTF-8 text; save it as that", path);
    for (const char *at = span_without_bom(buf_span(&raw)).at; *at; at++) {
        bool is_space = text_starts(at, NO_BREAK_SPACE), is_line_end = *at == '\r';
        buf_add(text, is_space ? " " : is_line_end ? "\n" : at, 1);
        at += is_space || (is_line_end && at[1] == '\n');
    }
    return true;
}

static bool load_file(struct loading *loading)
{
    static char comment_marks[] = ";#";
    BUF(text);
    if (!settings_read_file(loading->source, &text, loading->err))
        return false;
    /* Debian's inih takes its options at run time. An indented line is not a continuation. */
    ini_allow_multiline = false;
    ini_inline_comment_prefixes = comment_marks;
    ini_max_line = 8192;
    int line = ini_parse_string(buf_span(&text).at, assign, loading);
    if (line <= 0)
        return true;
    if (!loading->err->code)
        err_set(loading->err, ERR_INVALID, "expected 'key = value'");
    return err_wrap(loading->err, "%s:%d", loading->source, line);
}

bool settings_load(struct settings *settings, struct arena *arena, struct err *err)
{
    settings_locate(settings, arena);
    for (enum setting setting = 0; setting < SETTINGS; setting++) {
        settings->values[setting] = setting_table[setting].initial;
        settings->sources[setting] = "default";
    }
    struct loading loading = { settings, arena, settings_file(settings, arena), err };
    err->code = ERR_NONE;
    if (!load_file(&loading))
        return false;
    for (const struct setting_info *info = setting_table; info < setting_table + SETTINGS; info++) {
        const char *value = env_value(loading.source = info->variable);
        if (value && !assign(&loading, "", info->key, value))
            return err_wrap(err, "%s", info->variable);
    }
    return true;
}

const char *setting_text(const struct settings *settings, enum setting setting)
{
    return *settings->values[setting] ? settings->values[setting] : NULL;
}

uint64_t setting_number(const struct settings *settings, enum setting setting)
{
    uint64_t number;
    text_to_size(settings->values[setting], &number);
    return number;
}

bool setting_is_on(const struct settings *settings, enum setting setting)
{
    return text_matches(settings->values[setting], STRS(ON_WORDS));
}

const char *settings_file(const struct settings *settings, struct arena *arena)
{
    return path_join(arena, settings->config_dir, "settings.ini");
}

const char *settings_login_file(const struct settings *settings, struct arena *arena)
{
    return path_join(arena, settings->config_dir, "login");
}

const char *settings_join_text(const struct settings *settings, struct arena *arena)
{
    BUF(text);
    struct err ignored;
    if (env_value("RNVCC_JOIN"))
        return env_value("RNVCC_JOIN");
    return file_read(settings_login_file(settings, arena), &text, &ignored)
               ? arena_strdup(arena, text.at)
               : NULL;
}

struct store_root *settings_open_cache(const struct settings *settings, struct arena *arena,
                                       struct err *err)
{
    return store_root_open(arena, settings->cache_dir, setting_number(settings, SET_CACHE_SIZE),
                           err);
}
