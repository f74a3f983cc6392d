// Sums a vector: each block in dynamic shared memory, and the blocks with an atomic add.

// smoke: reduce_sum
//   grid 64
//   block 256
//   shared 2048
//   arg values i32[100000] sequence 1 1
//   arg total u64[1] constant 0
//   arg n i32 100000
//   expect total constant 5000050000
__global__ void reduce_sum(const int *values, unsigned long long *total, int n)
{
    extern __shared__ unsigned long long partial[];
    unsigned long long own = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        own += values[i];
    partial[threadIdx.x] = own;
    for (unsigned half = blockDim.x / 2; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0)
        atomicAdd(total, partial[0]);
}
