"""Writes a project of distinct CUDA files, the same every time."""

import random
from pathlib import Path

OPERATIONS = ["x = x * {a} + y;", "y = fmaf(x, y, {a});", "x = __expf(-y * {a});", "y += x / {a};"]


def kernel(draw, name):
    body = "\n".join(
        "        " + draw.choice(OPERATIONS).format(a=f"{draw.uniform(1, 2):.4f}f")
        for _ in range(draw.randrange(4, 24))
    )
    return f"""
__global__ void {name}(float *data, int n)
{{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float x = data[i % n], y = data[(i + 1) % n];
#pragma unroll
    for (int round = 0; round < {draw.choice([2, 4, 8, 16])}; round++) {{
{body}
    }}
    data[i % n] = x + y;
}}

void launch_{name}(std::vector<float *> &buffers, int n)
{{
    for (float *data : buffers)
        {name}<<<n / 256, 256>>>(data, n);
}}
"""


def write_project(folder, files):
    draw = random.Random(1)
    Path(folder).mkdir()
    for number in range(files):
        headers = [
            "vector",
            *draw.sample(["algorithm", "cuda_fp16.h", "map", "memory", "string"], 2),
        ]
        text = "".join(f"#include <{header}>\n" for header in headers)
        text += "".join(kernel(draw, f"step_{number}_{i}") for i in range(draw.randrange(2, 9)))
        Path(folder, f"part{number}.cu").write_text(text)
    Path(folder, "Makefile").write_text(
        "all: $(patsubst %.cu,%.o,$(wildcard *.cu))\n%.o: %.cu\n\t$(NVCC) -O2 -MD -c $< -o $@\n"
    )
