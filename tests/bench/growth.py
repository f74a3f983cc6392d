"""Times each kind of work at a usual size and at ten times that, and with each back end.

From tests/: python3 -m bench.growth [CASE...]. It needs GNU time, and minio for the back ends.
"""

import contextlib
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import KERNELS, NVCC, SMALL, Farm

from .contenders import CORES, Contender, Rnvcc, cpu_of

plain = Contender("nvcc", [NVCC])


def peak_of(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


@contextlib.contextmanager
def fresh_farm(shared=False):
    """With the tools in every cache already."""
    with tempfile.TemporaryDirectory() as folder, Farm(Path(folder, "farm"), shared=shared) as farm:
        Path(folder, "work").mkdir()
        with contextlib.chdir(Path(folder, "work")):
            farm.worker = farm.add_worker(slots=len(CORES))
            with contextlib.closing(
                Rnvcc(Path(folder, "home"), farm.token("client"), CORES)
            ) as ours:
                Path("first.cu").write_text(SMALL)
                ours.time("-c", "first.cu")
                ours.client.stats()
                yield farm, ours


def quick(ours, *args):
    """For work that one process does."""
    wall = statistics.median(ours.time(*args).wall for _ in range(9))
    ours.time(*args, command=["/usr/bin/time", "-f%M", "-opeak", *ours.command])
    return f"{wall * 1000:.1f} ms, {int(Path('peak').read_text()) / 1024:.0f} MB"


def cold(farm, ours, *args):
    wall = ours.time(*args).wall
    assert ours.client.stats()["calls"] == {"remote": 1}
    made = Path("unit.o").read_bytes()
    theirs = plain.time(*args, "--keep").wall
    assert made == Path("unit.o").read_bytes()
    daemons = [*ours.helper_pids(), farm.server.process.pid, farm.worker.process.pid]
    return f"{wall:.2f} s (nvcc {theirs:.2f} s), {max(map(peak_of, daemons)):.0f} MB"


def write_kernels(count):
    line = "__global__ void k{0}(float *v) {{ v[threadIdx.x] = v[{0}] * {0}; }}\n"
    Path("unit.cu").write_text("".join(map(line.format, range(count))))


def text(farm, ours, scale):
    line = 'static_assert({0} + 1, "{0:0900}");\n'
    Path("unit.cu").write_text("".join(map(line.format, range(11_000 * scale))) + SMALL)
    yield "cold, 10 MB of text", cold(farm, ours, "-c", "unit.cu")


def headers(farm, ours, scale):
    names = [Path(f"include/{n % 50}/header{n}.h") for n in range(1000 * scale)]
    for name in names:
        name.parent.mkdir(parents=True, exist_ok=True)
        name.write_text(f"#pragma once\nint {name.stem}();\n")
    Path("unit.cu").write_text("".join(f'#include "{name}"\n' for name in names) + SMALL)
    time.sleep(0.1)
    yield "cold, 1,000 headers", cold(farm, ours, "-MD", "-c", "unit.cu")
    yield "hit, 1,000 headers", quick(ours, "-MD", "-c", "unit.cu")
    assert set(ours.client.stats()["calls"]) == {"cached"}


def kernels(farm, ours, scale):
    write_kernels(200 * scale)
    yield "cold, 200 kernels", cold(farm, ours, "-c", "unit.cu")
    yield "`report` of that object", quick(ours, "report", "unit.o")


def entries(farm, ours, scale):
    for _ in range(10_000 * scale):
        name = os.urandom(32).hex()
        path = next(ours.client.home.glob("cache/v1/*")) / "blobs" / name[:2] / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(name)
    yield "hit, 10,000 files in the cache", quick(ours, "-c", "first.cu")
    assert set(ours.client.stats()["calls"]) == {"cached"}


def build(farm, ours, scale):
    write_kernels(20)
    ours.time("-c", "unit.cu")
    Path("build").mkdir()
    for n in range(100 * scale):
        shutil.copy("unit.o", f"build/unit{n}.o")
    yield "`report` of 100 objects", quick(ours, "report", "build")


def backends():
    print("\n| cold file | back end | time | the servers' CPU |\n|---|---|--:|--:|")
    for shared, name in [(False, "one server"), (True, "two servers, Redis and MinIO")]:
        with fresh_farm(shared) as (farm, ours):
            for file, runs in [("small.cu", 9), ("sort.cu", 3)]:
                pids, walls = [server.daemon.process.pid for server in farm.servers], []
                before = sum(map(cpu_of, pids))
                for n in range(runs):
                    new = f"__global__ void edited(int *p) {{ *p = {n}; }}\nint fresh = {n};\n"
                    Path(file).write_text((KERNELS / "corpus" / file).read_text() + new)
                    walls.append(ours.time("-O2", "-c", file).wall)
                assert ours.client.stats()["calls"] == {"remote": runs}
                cpu_ms = (sum(map(cpu_of, pids)) - before) * 1000 / runs
                print(f"| {file} | {name} | {statistics.median(walls):.2f} s | {cpu_ms:.0f} ms |")


def main():
    cases = [text, headers, kernels, entries, build]
    chosen = sys.argv[1:] or [case.__name__ for case in [*cases, backends]]
    print("| work | usual size | ten times that |\n|---|--:|--:|")
    for case in [case for case in cases if case.__name__ in chosen]:
        columns = []
        for scale in (1, 10):
            with fresh_farm() as (farm, ours):
                columns.append(list(case(farm, ours, scale)))
        for (name, usual), (_, large) in zip(*columns, strict=True):
            print(f"| {name} | {usual} | {large} |", flush=True)
    if "backends" in chosen:
        backends()


if __name__ == "__main__":
    main()
