/* settings.h: where a user's state lives, and what they have set (docs/settings.md). */
#pragma once
#include "base/err.h"
#include "base/text.h"

enum setting {
    SET_FALLBACK,
    SET_BASE_DIR,
    SET_CACHE_SIZE,
    SET_NVCC,
    SET_NATIVE,
    SET_VERIFY,
    SET_LOCAL_JOBS,
    SETTINGS
};

struct setting_info {
    const char *key, *variable, *initial, *accepts;
    bool (*is_valid)(const char *value);
    const char *meaning;
};
extern const struct setting_info setting_table[SETTINGS];

struct settings {
    const char *config_dir, *cache_dir, *state_dir, *run_dir, *toolkits_dir;
    const char *values[SETTINGS];
    const char *sources[SETTINGS]; /* a variable's name, the file's path, or "default" */
};

/* Only finds the folders, which need not exist. */
void settings_locate(struct settings *settings, struct arena *arena);
/* The environment wins over the file. */
bool settings_load(struct settings *settings, struct arena *arena, struct err *err);
/* Ignores case. An error names the nearest known key. */
bool setting_find(const char *key, enum setting *setting, struct err *err);
/* A value as a person typed it, made plain: "" stands for the default. NULL if it is not valid. */
const char *setting_parse(enum setting setting, const char *value, struct arena *arena,
                          struct err *err);
/* NULL if the setting is empty. */
const char *setting_text(const struct settings *settings, enum setting setting);
uint64_t setting_number(const struct settings *settings, enum setting setting);
bool setting_is_on(const struct settings *settings, enum setting setting);

const char *settings_file(const struct settings *settings, struct arena *arena);
/* Appends the file's text, if there is a file, with plain line ends and spaces. */
bool settings_read_file(const char *path, struct buf *text, struct err *err);
const char *settings_login_file(const struct settings *settings, struct arena *arena);
#define NO_FARM "there is no farm: start one here with 'rnvcc up', or join one with 'rnvcc login'"
/* The join string from RNVCC_JOIN or from the last login; NULL if there is none. */
const char *settings_join_text(const struct settings *settings, struct arena *arena);
struct store_root *settings_open_cache(const struct settings *settings, struct arena *arena,
                                       struct err *err);
#define CACHE_OWNER "own"
/* In toolkits_dir: a link to the toolkit that was pulled last. */
#define CURRENT_TOOLKIT "current"
