// Header-heavy: Thrust's sort, scan and reduce. Prints "ok" if the GPU agrees with the host.
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <vector>

__global__ void scramble(unsigned *keys, unsigned n)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        keys[i] = (i * 2654435761u) >> 20;
}

int main()
{
    const unsigned n = 1 << 20;
    thrust::device_vector<unsigned> keys(n), sums(n);
    scramble<<<n / 256, 256>>>(thrust::raw_pointer_cast(keys.data()), n);
    thrust::host_vector<unsigned> unsorted = keys;

    thrust::sort(keys.begin(), keys.end());
    thrust::inclusive_scan(keys.begin(), keys.end(), sums.begin());
    unsigned total = thrust::reduce(keys.begin(), keys.end());

    std::vector<unsigned> expected(unsorted.begin(), unsorted.end());
    std::sort(expected.begin(), expected.end());
    std::partial_sum(expected.begin(), expected.end(), expected.begin());
    thrust::host_vector<unsigned> got = sums;
    bool right = total && total == expected.back() &&
                 std::equal(expected.begin(), expected.end(), got.begin());
    std::puts(right ? "ok" : "wrong");
    return !right;
}
