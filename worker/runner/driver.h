/* driver.h: the part of NVIDIA's driver API that the runner uses, loaded at run time so that
 * building needs no toolkit. Every call gives 0 or an error's number. */
#pragma once
#include "base/err.h"

typedef unsigned long long device_address;
enum { CUDA_NOT_READY = 600 };
enum { DEVICE_CAPABILITY_MAJOR = 75, DEVICE_CAPABILITY_MINOR = 76 };
enum {
    FUNCTION_MOST_THREADS,
    FUNCTION_SHARED_BYTES,
    FUNCTION_CONSTANT_BYTES,
    FUNCTION_LOCAL_BYTES,
    FUNCTION_REGISTERS,
    FUNCTION_MOST_DYNAMIC_SHARED = 8,
};

/* The name, what the library's symbol adds to it, and the parameters. */
#define DRIVER_CALLS(X)                                                                            \
    X(cuInit, "", unsigned)                                                                        \
    X(cuDriverGetVersion, "", int *)                                                               \
    X(cuGetErrorName, "", int, const char **)                                                      \
    X(cuGetErrorString, "", int, const char **)                                                    \
    X(cuDeviceGet, "", int *, int)                                                                 \
    X(cuDeviceGetName, "", char *, int, int)                                                       \
    X(cuDeviceGetAttribute, "", int *, int, int)                                                   \
    X(cuDeviceGetPCIBusId, "", char *, int, int)                                                   \
    X(cuDeviceGetUuid, "_v2", unsigned char *, int)                                                \
    X(cuDevicePrimaryCtxRetain, "", void **, int)                                                  \
    X(cuCtxSetCurrent, "", void *)                                                                 \
    X(cuCtxSynchronize, "", void)                                                                  \
    X(cuModuleLoadData, "", void **, const void *)                                                 \
    X(cuModuleGetFunctionCount, "", unsigned *, void *)                                            \
    X(cuModuleEnumerateFunctions, "", void **, unsigned, void *)                                   \
    X(cuFuncLoad, "", void *)                                                                      \
    X(cuFuncGetName, "", const char **, void *)                                                    \
    X(cuFuncGetAttribute, "", int *, int, void *)                                                  \
    X(cuFuncSetAttribute, "", void *, int, int)                                                    \
    X(cuFuncGetParamInfo, "", void *, size_t, size_t *, size_t *)                                  \
    X(cuMemAlloc, "_v2", device_address *, size_t)                                                 \
    X(cuMemFree, "_v2", device_address)                                                            \
    X(cuMemcpyHtoD, "_v2", device_address, const void *, size_t)                                   \
    X(cuMemcpyDtoH, "_v2", void *, device_address, size_t)                                         \
    X(cuLaunchKernel, "", void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,      \
      unsigned, void *, void **, void **)                                                          \
    X(cuEventCreate, "", void **, unsigned)                                                        \
    X(cuEventRecord, "", void *, void *)                                                           \
    X(cuEventQuery, "", void *)                                                                    \
    X(cuEventElapsedTime, "", float *, void *, void *)

#define DECLARE_CALL(name, suffix, ...) int (*(name))(__VA_ARGS__);
extern struct driver {
    DRIVER_CALLS(DECLARE_CALL)
    const char *path; /* of the library */
} driver;

/* Loads and initialises the driver. ERR_NOT_FOUND if this machine has none. */
bool driver_open(struct err *err);
/* Turns a call's result into an error that names it. */
bool driver_ok(int result, struct err *err);
