// The softmax of each row, one warp a row. Subtracting the largest value keeps expf finite.

// smoke: softmax
//   grid 100
//   block 32
//   arg in f32[100x4] sequence 0 1
//   arg out f32[100x4] output
//   arg width i32 4
//   expect out values 0.0320586 0.0871443 0.2368828 0.6439143 within 1e-6
//
// smoke: softmax
//   grid 64
//   block 32
//   arg in f32[64x1000] random 7 -500 500
//   arg out f32[64x1000] output
//   arg width i32 1000
//   expect out finite
__global__ void softmax(const float *in, float *out, int width)
{
    in += blockIdx.x * width;
    out += blockIdx.x * width;
    float largest = -INFINITY, sum = 0;
    for (int i = threadIdx.x; i < width; i += warpSize)
        largest = fmaxf(largest, in[i]);
    for (int lanes = warpSize / 2; lanes; lanes /= 2)
        largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, lanes));
    for (int i = threadIdx.x; i < width; i += warpSize)
        sum += expf(in[i] - largest);
    for (int lanes = warpSize / 2; lanes; lanes /= 2)
        sum += __shfl_xor_sync(~0u, sum, lanes);
    for (int i = threadIdx.x; i < width; i += warpSize)
        out[i] = expf(in[i] - largest) / sum;
}
