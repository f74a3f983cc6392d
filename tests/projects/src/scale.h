#pragma once
int scale_version();
#ifdef __CUDACC__
__device__ float twice(float value);
#endif
