#include "scale.h"

__global__ void scale(float *data)
{
#ifdef SEPARABLE
    data[threadIdx.x] = twice(data[threadIdx.x]);
#else
    data[threadIdx.x] /= 3;
#endif
}

int scale_version()
{
    return 42;
}
