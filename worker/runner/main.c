/* The only program of ours that touches a GPU. A worker starts it, and it serves one job.
 * `rnvcc-runner list` describes the GPUs. `rnvcc-runner smoke SANITIZER` makes a context at once,
 * then reads an order and a module from the socket that is its standard input. It answers there
 * with JSON frames: the module, each test, and last whether the GPU needs a check. */
#include "base/file.h"
#include "driver.h"
#include "trial.h"
#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

static const char *describe_gpu(struct arena *arena, int device)
{
    char model[128] = "";
    int major = 0, minor = 0;
    driver.cuDeviceGetName(model, sizeof model, device);
    driver.cuDeviceGetAttribute(&major, DEVICE_CAPABILITY_MAJOR, device);
    driver.cuDeviceGetAttribute(&minor, DEVICE_CAPABILITY_MINOR, device);
    return arena_printf(arena, "sm_%d%d %s", major, minor, model);
}

/* The number in the name of its device file; "" if the driver does not tell. */
static const char *device_number(struct arena *arena, int device)
{
    BUF(information);
    char bus[32] = "";
    struct err ignored;
    driver.cuDeviceGetPCIBusId(bus, sizeof bus, device);
    for (char *at = bus; *at; at++)
        *at = (char)tolower(*at);
    file_read(arena_printf(arena, "/proc/driver/nvidia/gpus/%s/information", bus), &information,
              &ignored);
    const char *line = strstr(buf_span(&information).at, "Device Minor:");
    return line ? arena_printf(arena, "%ld", strtol(strchr(line, ':') + 1, NULL, 10)) : "";
}

static const char *uuid_of(struct arena *arena, int device)
{
    struct digest bytes = { 0 };
    driver.cuDeviceGetUuid(bytes.bytes, device);
    struct digest_hex hex = digest_hex(&bytes);
    return arena_printf(arena, "GPU-%.8s-%.4s-%.4s-%.4s-%.12s", hex.text, hex.text + 8,
                        hex.text + 12, hex.text + 16, hex.text + 20);
}

static int list(struct arena *arena)
{
    struct err err;
    if (!driver_open(&err))
        return err.code == ERR_NOT_FOUND ? 0 : err_report(&err);
    JSON(gpus, json_array());
    for (int i = 0, device; !driver.cuDeviceGet(&device, i); i++)
        json_array_append_new(
            gpus, json_pack("{s:o,s:s,s:s,s:o}", "name", json_text(describe_gpu(arena, device)),
                            "number", device_number(arena, device), "uuid", uuid_of(arena, device),
                            "driver", json_text(path_real(arena, driver.path))));
    json_print(gpus);
    return 0;
}

static void answer(json_t *value)
{
    char *text = must_have(json_dumps(value, JSON_COMPACT));
    frame_send(STDIN_FILENO, span_of(text));
    free(text);
    json_decref(value);
}

static bool make_context(int *device, struct err *err)
{
    void *context = NULL;
    return driver_open(err) && driver_ok(driver.cuDeviceGet(device, 0), err) &&
           driver_ok(driver.cuDevicePrimaryCtxRetain(&context, *device), err) &&
           driver_ok(driver.cuCtxSetCurrent(context), err);
}

static json_t *describe_module(struct arena *arena, int device, const struct kernels *kernels)
{
    int version = 0;
    json_t *list = json_array();
    const char *release = strstr(path_real(arena, driver.path) ?: "", ".so.");
    driver.cuDriverGetVersion(&version);
    EACH (kernel, kernels)
        json_array_append_new(list, kernel_describe(kernel));
    return json_pack("{s:o,s:o,s:o}", "gpu", json_text(describe_gpu(arena, device)), "driver",
                     json_text(arena_printf(arena, "%s (CUDA %d.%d)",
                                            release ? release + strlen(".so.") : "unknown",
                                            version / 1000, version % 1000 / 10)),
                     "kernels", list);
}

static int smoke(struct arena *arena, const char *sanitizer)
{
    BUF(encoded);
    BUF(image);
    struct smoke_order order;
    struct kernels kernels = { 0 };
    struct err err;
    int device = 0;
    bool has_context = make_context(&device, &err), is_fatal = !has_context;
    if (!frame_receive(STDIN_FILENO, &encoded) || !frame_receive(STDIN_FILENO, &image))
        return 0;
    if (!has_context || !smoke_order_decode(buf_span(&encoded), arena, &order, &err) ||
        !module_load(image.at, arena, &kernels, &err)) {
        answer(json_pack("{s:o}", "error", json_text(err.text)));
    } else {
        answer(describe_module(arena, device, &kernels));
        for (size_t i = 0; i < order.count && !is_fatal; i++)
            answer(trial_run(&order.description.tests.at[order.first + i], &kernels, sanitizer,
                             &is_fatal));
    }
    answer(json_pack("{s:b}", "faulted", is_fatal));
    /* The driver's own clean-up would wait for a kernel that is still running. */
    if (is_fatal && !*sanitizer)
        _exit(0);
    return 0;
}

int main(int argc, char **argv)
{
    ARENA(arena);
    if (argc == 2 && text_is(argv[1], "list"))
        return list(&arena);
    if (argc != 3 || !text_is(argv[1], "smoke")) {
        puts("Usage: rnvcc-runner list | smoke SANITIZER\n\nA part of rnvcc-worker, which starts "
             "it.");
        return !text_is(argv[1], "--help") * 2;
    }
    /* A kernel's printf and assert are reported with its test. */
    FD(printed, file_in_memory("printed", span_of("")));
    if (dup2(printed, STDOUT_FILENO) < 0 || dup2(printed, STDERR_FILENO) < 0)
        return 1;
    return smoke(&arena, argv[2]);
}
