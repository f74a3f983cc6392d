/* env.h: environments as lists of NAME=VALUE. */
#pragma once
#include "base/text.h"

struct strs env_current(struct arena *arena);
/* NULL if unset. */
const char *env_get(const struct strs *env, const char *name);
/* A NULL value removes the name. */
void env_set(struct arena *arena, struct strs *env, const char *name, const char *value);
/* Puts `value` first in a list that is separated by colons. */
void env_prepend(struct arena *arena, struct strs *env, const char *name, const char *value);
struct strs env_copy(struct arena *arena, const struct strs *env);
const char *env_name(struct arena *arena, const char *assignment);
/* This process's variable, or NULL if it is unset or empty. */
const char *env_value(const char *name);
