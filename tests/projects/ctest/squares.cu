static __global__ void add_squares(int *sum)
{
    atomicAdd(sum, threadIdx.x * threadIdx.x);
}

int sum_of_squares(int n)
{
    int *on_gpu, sum = 0;
    cudaMalloc(&on_gpu, sizeof sum);
    cudaMemset(on_gpu, 0, sizeof sum);
    add_squares<<<1, n>>>(on_gpu);
    cudaMemcpy(&sum, on_gpu, sizeof sum, cudaMemcpyDeviceToHost);
    return sum;
}
