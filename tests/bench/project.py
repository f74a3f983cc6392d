"""Projects to build: a generated one of distinct CUDA files, or somebody else's."""

import json
import random
import shlex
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


def sample_commands(database, count):
    """Evenly spaced CUDA files of a CMake build, each with its arguments but for the output."""
    entries = [e for e in json.loads(database.read_text()) if e["file"].endswith(".cu")]
    for number in range(count):
        entry = entries[(2 * number + 1) * len(entries) // (2 * count)]
        words = shlex.split(entry["command"])[1:]
        output = words.index("-o")
        yield Path(entry["file"]).name, words[:output] + words[output + 2 :]
