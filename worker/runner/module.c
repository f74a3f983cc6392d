#include "module.h"
#include "driver.h"
#include "gpu/name.h"
#include <stdlib.h>

static int by_name(const void *a, const void *b)
{
    return strverscmp(((const struct kernel *)a)->name, ((const struct kernel *)b)->name);
}

bool module_load(const void *image, struct arena *arena, struct kernels *kernels, struct err *err)
{
    void *module = NULL;
    unsigned count = 0;
    if (!driver_ok(driver.cuModuleLoadData(&module, image), err) ||
        !driver_ok(driver.cuModuleGetFunctionCount(&count, module), err))
        return err_wrap(err, "cannot load the module");
    void **handles = NEW(arena, void *, count);
    if (count && !driver_ok(driver.cuModuleEnumerateFunctions(handles, count, module), err))
        return false;
    for (unsigned i = 0; i < count; i++) {
        struct kernel *kernel = LIST_ADD(arena, kernels);
        kernel->handle = handles[i];
        if (!driver_ok(driver.cuFuncLoad(handles[i]), err) ||
            !driver_ok(driver.cuFuncGetName(&kernel->symbol, handles[i]), err))
            return false;
        kernel->name = name_demangle(arena, kernel->symbol);
    }
    if (count)
        qsort(kernels->at, count, sizeof *kernels->at, by_name);
    /* The driver has no call that counts the parameters: it refuses the one after the last. */
    EACH (kernel, kernels)
        for (size_t offset, size;
             !driver.cuFuncGetParamInfo(kernel->handle, kernel->parameter_sizes.n, &offset, &size);)
            *LIST_ADD(arena, &kernel->parameter_sizes) = size;
    return true;
}

static json_t *attribute(const struct kernel *kernel, int which)
{
    int value;
    return driver.cuFuncGetAttribute(&value, which, kernel->handle) ? json_null()
                                                                    : json_integer(value);
}

json_t *kernel_describe(const struct kernel *kernel)
{
    json_t *sizes = json_array();
    EACH (size, &kernel->parameter_sizes)
        json_array_append_new(sizes, json_integer((json_int_t)*size));
    return json_pack("{s:o,s:o,s:o,s:o,s:o,s:o,s:o,s:o}", "name", json_text(kernel->name), "symbol",
                     json_text(kernel->symbol), "registers", attribute(kernel, FUNCTION_REGISTERS),
                     "shared_bytes", attribute(kernel, FUNCTION_SHARED_BYTES), "constant_bytes",
                     attribute(kernel, FUNCTION_CONSTANT_BYTES), "local_bytes",
                     attribute(kernel, FUNCTION_LOCAL_BYTES), "max_threads",
                     attribute(kernel, FUNCTION_MOST_THREADS), "parameter_bytes", sizes);
}

static const char *without_spaces(struct arena *arena, const char *text)
{
    struct strs words = strs_split(arena, text, ' ');
    return strs_join(arena, &words, "");
}

/* `wanted` may leave out the return type, namespaces, template arguments and parameters. */
static bool is_named(const struct kernel *kernel, const char *wanted)
{
    ARENA(arena);
    const char *name = without_spaces(
        &arena, kernel->name + (text_starts(kernel->name, "void ") ? strlen("void ") : 0));
    const char *text = without_spaces(&arena, wanted);
    for (const char *at = name; (at = strstr(at, text)); at++)
        if ((at == name || (at[-1] == ':' && !memchr(name, '<', (size_t)(at - name)))) &&
            strchr("<(", at[strlen(text)]))
            return true;
    return text_is(kernel->symbol, wanted);
}

const struct kernel *kernel_find(const struct kernels *kernels, const char *wanted, struct err *err)
{
    const struct kernel *found = NULL;
    EACH (kernel, kernels) {
        if (!is_named(kernel, wanted))
            continue;
        if (found) {
            err_set(err, ERR_INVALID, "'%s' fits both '%.200s' and '%.200s'", wanted, found->name,
                    kernel->name);
            return NULL;
        }
        found = kernel;
    }
    if (!found)
        err_set(err, ERR_INVALID, "the module has no kernel '%s'; a template must be instantiated",
                wanted);
    return found;
}
