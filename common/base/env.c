#include "base/env.h"
#include <stdlib.h>
#include <unistd.h>

struct strs env_current(struct arena *arena)
{
    struct strs env = { 0 };
    strs_add_all(arena, &env, (const char *const *)environ);
    return env;
}

static const char **find(const struct strs *env, const char *name)
{
    size_t n = strlen(name);
    EACH (entry, env)
        if (strncmp(*entry, name, n) == 0 && (*entry)[n] == '=')
            return entry;
    return NULL;
}

const char *env_get(const struct strs *env, const char *name)
{
    const char **entry = find(env, name);
    return entry ? *entry + strlen(name) + 1 : NULL;
}

void env_set(struct arena *arena, struct strs *env, const char *name, const char *value)
{
    const char **entry = find(env, name);
    if (value) {
        *(entry ? entry : LIST_ADD(arena, env)) = arena_printf(arena, "%s=%s", name, value);
    } else if (entry) {
        *entry = env->at[--env->n];
        env->at[env->n] = NULL;
    }
}

void env_prepend(struct arena *arena, struct strs *env, const char *name, const char *value)
{
    const char *old = env_get(env, name);
    env_set(arena, env, name, old && *old ? arena_printf(arena, "%s:%s", value, old) : value);
}

struct strs env_copy(struct arena *arena, const struct strs *env)
{
    struct strs copy = { 0 };
    strs_add_all(arena, &copy, env->at);
    return copy;
}

const char *env_name(struct arena *arena, const char *assignment)
{
    return arena_copy(arena, assignment, strcspn(assignment, "="));
}

const char *env_value(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}
