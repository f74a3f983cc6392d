// Transposes a matrix through a tile, padded so that its columns lie in different banks.

// smoke: transpose
//   block 32 32
//   arg in i32[3x4] sequence 0 1
//   arg out i32[4x3] output
//   arg rows i32 3
//   arg columns i32 4
//   expect out values 0 4 8  1 5 9  2 6 10  3 7 11
//
// smoke: transpose
//   grid 3 2
//   block 32 32
//   arg in i32[40x70] random 1
//   arg out i32[70x40] output
//   arg rows i32 40
//   arg columns i32 70
__global__ void transpose(const int *in, int *out, int rows, int columns)
{
    __shared__ int tile[32][33];
    int row = blockIdx.y * 32 + threadIdx.y, column = blockIdx.x * 32 + threadIdx.x;
    if (row < rows && column < columns)
        tile[threadIdx.y][threadIdx.x] = in[row * columns + column];
    __syncthreads();
    row = blockIdx.y * 32 + threadIdx.x;
    column = blockIdx.x * 32 + threadIdx.y;
    if (row < rows && column < columns)
        out[column * rows + row] = tile[threadIdx.x][threadIdx.y];
}
