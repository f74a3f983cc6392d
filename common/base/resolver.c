#include "base/resolver.h"
#include "base/file.h"
#include <errno.h>
#include <limits.h>

static void tell(const struct resolver *resolver, const char *path, const char *target)
{
    if (resolver->on_detour)
        resolver->on_detour(resolver->context, path, target);
}

static const char *follow(struct resolver *resolver, const char *path, int *links);

/* `dir` has no link in it. */
static const char *step(struct resolver *resolver, const char *dir, const char *name, int *links)
{
    struct arena *arena = resolver->arena;
    const char *path = path_join(arena, dir, name), *target = path_link_target(arena, path);
    if (target) {
        tell(resolver, path, target);
        return ++*links > MOST_LINKS ? NULL
                                     : follow(resolver, path_join(arena, dir, target), links);
    }
    if (errno != EINVAL)
        return NULL;
    if (!text_is(name, ".."))
        return text_matches(name, STRS("", ".")) ? dir : path;
    tell(resolver, dir, NULL);
    return path_dir(arena, dir);
}

static const char *follow(struct resolver *resolver, const char *path, int *links)
{
    const char *real = text_is(path, "/") ? path : map_get(&resolver->known, span_of(path));
    if (real)
        return real;
    const char *dir = follow(resolver, path_dir(resolver->arena, path), links);
    if ((real = dir ? step(resolver, dir, path_base(path), links) : NULL))
        map_put(resolver->arena, &resolver->known, span_of(path), real);
    return real;
}

const char *resolver_follow(struct resolver *resolver, const char *path)
{
    int links = 0;
    return strlen(path) < PATH_MAX ? follow(resolver, path, &links) : NULL;
}
