// Each kernel should write 0, 1, 2 ... into its 64 elements, and fails in its own way.
#include <cassert>
#include <cstdio>

extern "C" {

__global__ void right(int *out)
{
    out[threadIdx.x] = threadIdx.x;
    if (threadIdx.x == 0)
        printf("hello from the kernel\n");
}

__global__ void wrong(int *out)
{
    out[threadIdx.x] = threadIdx.x + (threadIdx.x == 7);
}

__global__ void overrun(int *out)
{
    out[threadIdx.x] = out[64] = threadIdx.x;
}

__global__ void unwritten(int *out)
{
    if (threadIdx.x != 9)
        out[threadIdx.x] = threadIdx.x;
}

__global__ void illegal(int *out)
{
    out[1LL << 40] = 1;
}

__global__ void asserts(int *out)
{
    assert(threadIdx.x != 3);
    out[threadIdx.x] = threadIdx.x;
}

// Ends by itself after 21 s.
__global__ void spins(int *out)
{
    unsigned long long began, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(began));
    do
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - began < 21000000000ull);
    out[threadIdx.x] = threadIdx.x;
}

// These give the right numbers, and only a sanitizer sees what is amiss.
__global__ void reads_past(int *out)
{
    out[threadIdx.x] = threadIdx.x + (((volatile int *)out)[64] == 0x12345);
}

__global__ void reads_unset(int *out)
{
    out[threadIdx.x] = threadIdx.x + (((volatile int *)out)[threadIdx.x] == 0x12345);
}

__global__ void races(int *out)
{
    __shared__ volatile int cell[64];
    cell[threadIdx.x] = 1;
    out[threadIdx.x] = threadIdx.x + (cell[63 - threadIdx.x] == 0x12345);
}

__global__ void syncs_badly(int *out)
{
    __syncwarp(0x7fffffff);
    out[threadIdx.x] = threadIdx.x;
}
}
