// Adds two vectors, one element a thread.

// smoke: vector_add
//   grid 4
//   block 256
//   arg a f32[1000] sequence 0 1
//   arg b f32[1000] constant 0.5
//   arg sum f32[1000] output
//   arg n i32 1000
//   expect sum sequence 0.5 1
__global__ void vector_add(const float *a, const float *b, float *sum, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        sum[i] = a[i] + b[i];
}
