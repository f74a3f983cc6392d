/* Stands in for libcuda.so.1, so that all around a GPU can be tested without one. It has two GPUs.
 * Whatever module it is given, its kernels are the self-test and some of tests/kernels/faulty.cu,
 * done on the processor. While a file named "broken" lies beside it, the self-test fails. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { INVALID = 1, OPERATING_SYSTEM = 304, NOT_READY = 600, ILLEGAL_ADDRESS = 700 };
static const char *names[] = { "self_test", "right",   "wrong", "overrun",
                               "unwritten", "illegal", "spins" };
enum { KERNELS = sizeof names / sizeof *names };
static int state;

/* Calls that only have to succeed. */
#define SUCCEEDS(name)                                                                             \
    int name(void)                                                                                 \
    {                                                                                              \
        return 0;                                                                                  \
    }
SUCCEEDS(cuDeviceGetPCIBusId)
SUCCEEDS(cuDeviceGetUuid_v2)
SUCCEEDS(cuDevicePrimaryCtxRetain)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuCtxSynchronize)
SUCCEEDS(cuModuleLoadData)
SUCCEEDS(cuFuncLoad)
SUCCEEDS(cuFuncSetAttribute)
SUCCEEDS(cuEventCreate)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuGetErrorString)

/* Calls whose first parameter gets their answer. */
#define ANSWERS(name, type, answer, ...)                                                           \
    int name(type *out, ##__VA_ARGS__)                                                             \
    {                                                                                              \
        *out = answer;                                                                             \
        return 0;                                                                                  \
    }
ANSWERS(cuDriverGetVersion, int, 13000)
ANSWERS(cuDeviceGetAttribute, int, which == 75 ? 9 - gpu : 6 * gpu, int which, int gpu)
ANSWERS(cuModuleGetFunctionCount, unsigned, KERNELS)
ANSWERS(cuFuncGetName, const char *, *kernel, const char **kernel)
ANSWERS(cuFuncGetAttribute, int, 8)
ANSWERS(cuEventElapsedTime, float, 0.002F)
ANSWERS(cuMemAlloc_v2, void *, malloc(size), size_t size)

static int can_open(const char *path, const char *mode)
{
    FILE *file = fopen(path, mode);
    return file && (*mode == 'r' || fputs("cuda", file) >= 0) && fclose(file) == 0;
}

static void *name_thread(void *context)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/comm", gettid());
    return can_open(path, "w") ? context : NULL;
}

/* Asks of its sandbox what NVIDIA's driver is known to. */
int cuInit(void)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    pthread_t thread;
    void *named = NULL;
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "fake-cuda-%d", getpid());
    int works = pthread_create(&thread, NULL, name_thread, &address) == 0 &&
                pthread_join(thread, &named) == 0 && named && memfd_create("cuda", 0) >= 0 &&
                bind(listener, (void *)&address, sizeof address) == 0 && listen(listener, 1) == 0 &&
                can_open("/proc/self/maps", "r") && can_open("/proc/self/ns/pid", "r") &&
                can_open("/proc/devices", "r");
    return works ? 0 : OPERATING_SYSTEM;
}

int cuDeviceGet(int *gpu, int index)
{
    *gpu = index;
    return index > 1;
}

int cuDeviceGetName(char *name, int size, int gpu)
{
    return snprintf(name, (size_t)size, "Model %c", 'A' + gpu) < 0;
}

int cuGetErrorName(int error, const char **name)
{
    *name = error == ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "CUDA_ERROR_UNKNOWN";
    return 0;
}

int cuModuleEnumerateFunctions(const char ***kernels, unsigned count)
{
    while (count--)
        kernels[count] = &names[count];
    return 0;
}

int cuFuncGetParamInfo(const char **kernel, size_t index, size_t *offset, size_t *size)
{
    *offset = index * (*size = sizeof(void *));
    return index > (kernel == names) ? INVALID : 0;
}

int cuMemFree_v2(void *memory)
{
    free(memory);
    return 0;
}

int cuMemcpyHtoD_v2(void *to, const void *from, size_t size)
{
    return !memcpy(to, from, size);
}

int cuMemcpyDtoH_v2(void *to, const void *from, size_t size)
{
    return cuMemcpyHtoD_v2(to, from, size);
}

int cuEventQuery(void)
{
    return state;
}

static int is_broken(void)
{
    Dl_info self;
    char path[4096];
    dladdr(names, &self);
    snprintf(path, sizeof path, "%.*s/broken", (int)(strrchr(self.dli_fname, '/') - self.dli_fname),
             self.dli_fname);
    return access(path, F_OK) == 0;
}

int cuLaunchKernel(const char **kernel, unsigned blocks, unsigned gy, unsigned gz, unsigned threads,
                   unsigned by, unsigned bz, unsigned shared, void *stream, uint32_t ***parameters)
{
    uint32_t *first = *parameters[0], offset = kernel == names && is_broken() ? 0 : 7;
    (void)gy, (void)gz, (void)by, (void)bz, (void)shared, (void)stream;
    for (uint32_t i = 0; i < blocks * threads; i++)
        if (kernel == names)
            (*parameters[1])[i] = first[i] * 3 + offset;
        else if (i != 9 || strcmp(*kernel, "unwritten") != 0)
            first[i] = i + (i == 7 && strcmp(*kernel, "wrong") == 0);
    if (strcmp(*kernel, "overrun") == 0)
        first[threads] = 1;
    if (strcmp(*kernel, "right") == 0)
        puts("hello from the kernel");
    state = strcmp(*kernel, "illegal") == 0 ? ILLEGAL_ADDRESS
            : strcmp(*kernel, "spins") == 0 ? NOT_READY
                                            : 0;
    return 0;
}
