"""Seeded random tests against plain nvcc.

RNVCC_TEST_SEED picks the first seed, RNVCC_TEST_DRAWS the number of flag combinations, and
RNVCC_TEST_WALKS and RNVCC_TEST_STEPS the number and length of the walks through edits.
"""

import os
import random
import shutil
import time
from pathlib import Path

import pytest

from harness import THREE_ARCHS


def seeds(variable, default):
    first = int(os.environ.get("RNVCC_TEST_SEED", 0))
    return range(first, first + int(os.environ.get(variable, default)))


PROGRAM = """#include <cstdio>
#include "part.h"
__constant__ float table[4] = { 1, 2, 3, 4 };
__managed__ int counter;
namespace { __global__ void hidden(int *out) { *out = helper(*out); } }
template <int N> __global__ void __launch_bounds__(128) divide(float *data)
{
    __shared__ float tile[N];
    tile[threadIdx.x % N] = sqrtf(data[threadIdx.x]) / table[N % 4];
    __syncthreads();
    if (tile[0] < 0)
        printf("%d\\n", counter);
    data[threadIdx.x] = tile[N - 1] * tile[1] + 1;
}
int launch(float *data, int unused)
{
    int spare;
    divide<32><<<1, 32>>>(data);
    hidden<<<1, 1>>>(nullptr);
    return counter;
}
"""
MODES = ["-c", "-c", "-c", "-dc", "-dw", "-fatbin", "-cuda", "-lib", "-shared -Xcompiler -fPIC"]
ONE_ARCH_MODES = ["-cubin", "-ptx", "-dc -dlto"]
# At most one of each row is drawn.
OPTIONS = [
    ["-O0", "-O2", "-O3"],
    ["-g"],
    ["-G", "-lineinfo", "-lineinfo --source-in-ptx", "-G -dopt on"],
    ["-std=c++14", "-std=c++17", "-std=c++20"],
    ["--use_fast_math", "--ftz=true --prec-div false", "--fmad=false"],
    ["-MD", "-MMD -MP", "-MD -MF sub/rules.d -MT target"],
    ["-o sub/result", "-odir sub"],
    ["-Xptxas -v", "-Xptxas=-O1", "--resource-usage", "-maxrregcount 32"],
    ["-Xcompiler -Wall,-Wextra", "-w", "-Xcudafe --diag_suppress=177", "-Werror all-warnings"],
    ["-Xcompiler -ffunction-sections", "-Xcompiler=-fsanitize=undefined", "-Xcompiler -fno-rtti"],
    ["-ccbin clang++"],
    ["--no-compress", "-Xfatbin -compress-all"],
    ["--extended-lambda --expt-relaxed-constexpr", "--default-stream per-thread"],
    ["-DNAME=1", "-D NAME -U NAME", "-include stdint.h"],
    ["--keep", "--keep --keep-dir sub"],
]


@pytest.mark.parametrize("number", seeds("RNVCC_TEST_DRAWS", 8))
def test_flag_combinations(client, number):
    draw = random.Random(number)
    client.write("unit.cu", PROGRAM)
    client.write("part.h", "__device__ inline int helper(int x) { return x * 3; }\n")
    (client.dir / "sub").mkdir()
    mode = draw.choice(MODES + ONE_ARCH_MODES)
    archs = [["-arch=sm_80"], ["-arch=sm_90a"]] + (
        [] if mode in ONE_ARCH_MODES else [THREE_ARCHS[1:]]
    )
    chosen = [draw.choice(row) for row in OPTIONS if draw.random() < 0.35]
    flags = ["unit.cu", *draw.choice(archs), *" ".join([mode, *chosen]).split()]
    print(flags)
    ours = client.same_as_nvcc(*flags, route=None)
    assert (ours.stats["calls"], ours.stats["reasons"]) in [
        ({"remote": 1}, {}),
        ({"passthrough": 1}, {"refused-by-nvcc": 1}),
    ]


WALKED = """#include "value.h"
#if __has_include("optional.h")
#include "optional.h"
#else
#define OPTIONAL 0
#endif
#ifdef __CUDA_ARCH__
#include <device.h>
#endif
__global__ void kernel(float *out) {{
#ifdef __CUDA_ARCH__
    *out = *out * (VALUE + DEVICE + OPTIONAL + {kernel}) + EXTRA;
#endif
}} // {comment}
int host() {{ return VALUE + {host}; }}
{stamp}
"""


class Walk:
    """A project that changes at random. Values come from small sets, so that old states return."""

    def __init__(self, client, draw):
        self.client, self.draw = client, draw
        self.source = {"kernel": 0, "comment": 0, "host": 0, "stamp": ""}
        self.mode, self.flags = "-c", []
        self.assembler = Path(shutil.which("as")).read_bytes()
        client.env |= {"PATH": f"{client.dir}/bin:{client.env['PATH']}", "SOURCE_DATE_EPOCH": "0"}
        self.write("unit.cu", WALKED.format(**self.source))
        self.write("late/value.h", "#define VALUE 0\n")
        self.write("late/device.h", "#define DEVICE 0\n")
        self.write("variable/device.h", "#define DEVICE 8\n")
        self.write("flags.txt", "-DEXTRA=0\n")

    def write(self, name, text):
        path = self.client.dir / name
        before = path.stat() if path.exists() else None
        self.client.write(name, text)
        if before and self.draw.random() < 0.5:
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def toggle(self, name, text):
        path = self.client.dir / name
        path.unlink() if path.exists() else self.write(name, text)

    def set_variable(self, name, *values):
        self.client.env.pop(name, None)
        if value := self.draw.choice([None, *values]):
            self.client.env[name] = value

    def edit_source(self):
        part = self.draw.choice(list(self.source))
        stamps = ["", "", '__device__ char stamp[] = __DATE__ " " __TIME__;']
        self.source[part] = self.draw.choice(stamps if part == "stamp" else [0, 1])
        self.write("unit.cu", WALKED.format(**self.source))

    def edit_header(self):
        name = self.draw.choice(["value", "device"])
        self.write(f"late/{name}.h", f"#define {name.upper()} {self.draw.randrange(2)}\n")

    def shadow_header(self):
        self.toggle(self.draw.choice(["value.h", "early/value.h"]), "#define VALUE 5\n")

    def probe_header(self):
        self.toggle("optional.h", "#define OPTIONAL 4\n")

    def edit_options_file(self):
        self.write("flags.txt", f"-DEXTRA={self.draw.randrange(2)}\n")

    def change_flags(self):
        self.mode = self.draw.choice(["-c", "-c", "-cubin", "-ptx"])
        self.flags = self.draw.choice([[], [], ["-lineinfo"], ["-O2"], ["-Xptxas=-O0"]])

    def change_environment(self):
        choices = [
            ("NVCC_APPEND_FLAGS", "--fmad=false"),
            ("PTXAS_FLAGS", "-O1"),
            ("CPATH", "variable"),
        ]
        self.set_variable(*self.draw.choice(choices))

    def change_tool(self):
        """An assembler in place of the system's, which names a section otherwise, or none."""
        path = self.client.dir / "bin/as"
        path.unlink(missing_ok=True)
        if name := self.draw.choice([None, b".bsX", b".bsY"]):
            self.client.write("bin/as", self.assembler.replace(b".bss\0", name + b"\0")).chmod(
                0o755
            )

    def move_clock(self):
        self.client.env["SOURCE_DATE_EPOCH"] = self.draw.choice(["0", "100000"])
        when = self.draw.choice([1e9, time.time() + 1000])
        os.utime(self.client.dir / self.draw.choice(["unit.cu", "late/value.h"]), (when, when))

    def step(self):
        moves = [
            self.edit_source,
            self.edit_source,
            self.edit_header,
            self.shadow_header,
            self.probe_header,
            self.edit_options_file,
            self.change_flags,
            self.change_environment,
            self.change_tool,
            self.move_clock,
            lambda: None,
        ]
        move = self.draw.choice(moves)
        move()
        flags = [self.mode, "unit.cu", "-Iearly", "-isystem", "late", "-MD", "-optf", "flags.txt"]
        stats = self.client.same_as_nvcc(*flags, *self.flags, route=None).stats
        print(move.__name__, stats["calls"], stats["run"])
        assert stats["calls"].keys() <= {"remote", "cached"} and not stats["reasons"]
        return not stats["run"]


@pytest.mark.parametrize("number", seeds("RNVCC_TEST_WALKS", 2))
def test_no_edit_gives_a_stale_result(client, number):
    walk = Walk(client, random.Random(number))
    steps = int(os.environ.get("RNVCC_TEST_STEPS", 20))
    hits = sum(walk.step() for _ in range(steps))
    assert 0 < hits < steps, "a walk must meet both hits and misses"
