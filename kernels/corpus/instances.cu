// All of its time is in cicc and ptxas: unrolled GEMM tiles, and no external symbol.
#ifndef INSTANCES
#define INSTANCES 10
#endif

template <int ROWS, int COLUMNS, int DEPTH>
__global__ void __launch_bounds__(256) gemm_tile(const float *a, const float *b, float *c, int n)
{
    __shared__ float a_tile[DEPTH][16 * ROWS], b_tile[DEPTH][16 * COLUMNS];
    float sums[ROWS][COLUMNS] = {};
    int x = threadIdx.x % 16, y = threadIdx.x / 16;
    int row = blockIdx.y * 16 * ROWS, column = blockIdx.x * 16 * COLUMNS;
    for (int step = 0; step < n; step += DEPTH) {
        for (int i = threadIdx.x; i < DEPTH * 16 * ROWS; i += 256)
            a_tile[i % DEPTH][i / DEPTH] = a[(row + i / DEPTH) * n + step + i % DEPTH];
        for (int i = threadIdx.x; i < DEPTH * 16 * COLUMNS; i += 256)
            b_tile[i % DEPTH][i / DEPTH] = b[(step + i % DEPTH) * n + column + i / DEPTH];
        __syncthreads();
#pragma unroll
        for (int k = 0; k < DEPTH; k++)
#pragma unroll
            for (int i = 0; i < ROWS; i++)
#pragma unroll
                for (int j = 0; j < COLUMNS; j++)
                    sums[i][j] += a_tile[k][y * ROWS + i] * b_tile[k][x * COLUMNS + j];
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < ROWS; i++)
#pragma unroll
        for (int j = 0; j < COLUMNS; j++)
            c[(row + y * ROWS + i) * n + column + x * COLUMNS + j] = sums[i][j];
}

#define INSTANCE(rows, columns, depth)                                                             \
    template __global__ void gemm_tile<rows, columns, depth>(const float *, const float *,         \
                                                             float *, int);
INSTANCE(2, 2, 8)
INSTANCE(4, 2, 8)
#if INSTANCES > 2
INSTANCE(4, 4, 32)
INSTANCE(8, 4, 32)
INSTANCE(4, 8, 32)
INSTANCE(8, 8, 16)
INSTANCE(8, 8, 32)
INSTANCE(6, 6, 32)
INSTANCE(12, 4, 32)
INSTANCE(4, 12, 32)
#endif
