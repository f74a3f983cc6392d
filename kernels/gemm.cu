// Multiplies square matrices tile by tile. Its test is in gemm.smoke.
template <int TILE> __global__ void tiled_gemm(const float *a, const float *b, float *c, int n)
{
    __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int step = 0; step < n; step += TILE) {
        a_tile[y][x] = row < n && step + x < n ? a[row * n + step + x] : 0;
        b_tile[y][x] = column < n && step + y < n ? b[(step + y) * n + column] : 0;
        __syncthreads();
        for (int k = 0; k < TILE; k++)
            sum += a_tile[y][k] * b_tile[k][x];
        __syncthreads();
    }
    if (row < n && column < n)
        c[row * n + column] = sum;
}

template __global__ void tiled_gemm<16>(const float *, const float *, float *, int);
