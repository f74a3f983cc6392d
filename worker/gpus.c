#include "gpus.h"
#include <dlfcn.h>

struct strs gpus_find(struct arena *arena)
{
    enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };
    struct strs gpus = { 0 };
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver)
        return gpus;
    int (*init)(unsigned) = dlsym(driver, "cuInit");
    int (*get_name)(char *, int, int) = dlsym(driver, "cuDeviceGetName");
    int (*get_attribute)(int *, int, int) = dlsym(driver, "cuDeviceGetAttribute");
    char name[128];
    if (!init || !get_name || !get_attribute || init(0))
        return gpus;
    for (int gpu = 0, major, minor;
         !get_name(name, sizeof name, gpu) && !get_attribute(&major, CAPABILITY_MAJOR, gpu) &&
         !get_attribute(&minor, CAPABILITY_MINOR, gpu);
         gpu++)
        strs_add(arena, &gpus, arena_printf(arena, "sm_%d%d %s", major, minor, name));
    return gpus;
}
