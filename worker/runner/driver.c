#include "driver.h"
#include <dlfcn.h>

struct driver driver;

bool driver_open(struct err *err)
{
    Dl_info info;
    const char *lacking = NULL;
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return err_set(err, ERR_NOT_FOUND, "there is no GPU driver");
#define LOAD_CALL(name, suffix, ...)                                                               \
    lacking = (driver.name = dlsym(library, #name suffix)) ? lacking : #name;
    DRIVER_CALLS(LOAD_CALL)
    if (lacking)
        return err_set(err, ERR_VERSION,
                       "the GPU driver has no %s; it must support CUDA 12.4 or later", lacking);
    driver.path = dladdr((void *)driver.cuInit, &info) ? info.dli_fname : "";
    return driver_ok(driver.cuInit(0), err);
}

bool driver_ok(int result, struct err *err)
{
    const char *name = NULL, *meaning = NULL;
    if (!result)
        return true;
    driver.cuGetErrorName(result, &name);
    driver.cuGetErrorString(result, &meaning);
    return err_set(err, ERR_FAULT, "%s: %s", name ? name : "unknown CUDA error",
                   meaning ? meaning : "");
}
