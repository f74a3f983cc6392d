"""Objects from the farm run on a real GPU."""

import shutil

import pytest

from harness import KERNELS, THREE_ARCHS

pytestmark = pytest.mark.gpu


def test_a_thrust_program(client):
    shutil.copy(KERNELS / "corpus/sort.cu", client.dir)
    client.rnvcc("-O2", "-c", "sort.cu", *THREE_ARCHS, "-gencode=arch=compute_80,code=compute_80")
    assert client.stats()["calls"] == {"remote": 1}
    client.rnvcc("sort.o", "-o", "sort")
    assert client.run("./sort").stdout == "ok\n"


def test_separable_objects(client):
    client.write("square.cu", "__device__ int square(int x) { return x * x; }\n")
    client.write(
        "main.cu",
        """#include <cstdio>
        __device__ int square(int);
        __managed__ int sum;
        static __global__ void add() { atomicAdd(&sum, square(threadIdx.x)); }
        int main() { add<<<1, 100>>>(); cudaDeviceSynchronize(); printf("%d", sum); }
        """,
    )
    client.rnvcc("-arch=native", "-rdc=true", "main.cu", "square.cu", "-o", "app")
    assert client.stats()["calls"] == {"remote": 1}
    assert client.run("./app").stdout == str(sum(n * n for n in range(100)))
