// CUB's block-wide primitives, at several sizes.
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

template <class Key, int THREADS, int ITEMS> __global__ void sort_and_scan(Key *keys)
{
    using Sort = cub::BlockRadixSort<Key, THREADS, ITEMS>;
    using Scan = cub::BlockScan<Key, THREADS>;
    __shared__ union {
        typename Sort::TempStorage sort;
        typename Scan::TempStorage scan;
    } storage;
    Key own[ITEMS];
    keys += blockIdx.x * THREADS * ITEMS;
    cub::LoadDirectBlocked(threadIdx.x, keys, own);
    Sort(storage.sort).Sort(own);
    __syncthreads();
    Scan(storage.scan).InclusiveSum(own, own);
    cub::StoreDirectBlocked(threadIdx.x, keys, own);
}

void launch_all(int *ints, float *floats, unsigned long long *longs, int blocks)
{
    sort_and_scan<int, 128, 4><<<blocks, 128>>>(ints);
    sort_and_scan<float, 256, 8><<<blocks, 256>>>(floats);
    sort_and_scan<unsigned long long, 128, 8><<<blocks, 128>>>(longs);
}
