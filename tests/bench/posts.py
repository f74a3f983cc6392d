"""Times the HTTP API against plain nvcc, in CPU time: new kernels, repeats, and many headers.

From tests/: python3 -m bench.posts. It needs the packages of requirements.txt.
"""

import ctypes
import itertools
import json
import os
import resource
import statistics
import tempfile
import time
from pathlib import Path

from harness import NVCC, Farm, run
from posting import Caller

NEW_POSTS, REPEATS = 5, 1000
PR_SET_CHILD_SUBREAPER = 36
numbers = itertools.count()


def new_source(kernels):
    """No two are alike, as from a generator."""
    line = "__global__ void k{0}(float *v) {{ v[threadIdx.x] = sinf(v[{0}]) * {0}; }}\n"
    return "".join(line.format(next(numbers)) for _ in range(kernels))


def daemon_ms(daemon):
    """With its children that have ended."""
    fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return 1000 * sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def used_ms(farm):
    """Of plain nvcc, the daemons and the sandboxes, which end as orphans that this adopts."""
    while os.waitpid(-1, os.WNOHANG)[0]:
        pass
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (usage.ru_utime + usage.ru_stime) + sum(
        map(daemon_ms, [farm.server, *farm.workers])
    )


def post(caller, order):
    """Without the check against the OpenAPI file, which would take longer than a repeat."""
    caller.start("POST", "/v1/compiles", json.dumps(order))
    reply = json.loads(caller.connection.getresponse().read())
    assert reply["ok"], reply
    return reply


def time_once(farm, action):
    began, used = time.monotonic(), used_ms(farm)
    action()
    wall = 1000 * (time.monotonic() - began)
    time.sleep(0.1)
    return wall, used_ms(farm) - used


def medians(times):
    wall, cpu = (statistics.median(column) for column in zip(*times, strict=True))
    return f"{wall:.0f} ms, {cpu:.0f} ms of CPU"


def time_new(farm, caller, folder, kernels):
    def plain():
        (folder / "kernel.cu").write_text(new_source(kernels))
        run([NVCC, "-cubin", "kernel.cu"], cwd=folder)

    def posted(report):
        return lambda: post(
            caller, {"source": new_source(kernels), "output": "cubin", "report": report}
        )

    actions = {"nvcc": plain, "post": posted(False), "post with report": posted(True)}
    times = [[time_once(farm, action) for action in actions.values()] for _ in range(NEW_POSTS)]
    for name, column in zip(actions, zip(*times, strict=True), strict=True):
        print(f"{kernels} new kernels, {name}: {medians(column)}")


def time_repeats(farm, caller, headers):
    files = {f"h/{n}.h": f"// {next(numbers)}\n" + "int f();\n" * 100 for n in range(headers)}
    order = {"source": new_source(1), "files": files, "output": "cubin"}
    first = medians([time_once(farm, lambda: post(caller, order))])
    repeats, used = REPEATS // (1 + headers // 40), daemon_ms(farm.server)
    for _ in range(repeats):
        assert post(caller, order)["cached"]
    each = (daemon_ms(farm.server) - used) / repeats
    print(f"{headers} headers: first {first}; a repeat {each:.2f} ms of the server's CPU")


def main():
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    with tempfile.TemporaryDirectory() as folder, Farm(Path(folder, "farm")) as farm:
        farm.add_worker()
        caller = Caller(farm, farm.token("client"))
        for kernels in 1, 10, 100:
            time_new(farm, caller, Path(folder), kernels)
        for headers in 0, 400, 4000:
            time_repeats(farm, caller, headers)


if __name__ == "__main__":
    main()
