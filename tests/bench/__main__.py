"""Times plain nvcc, nvcc --threads, sccache, ccache and rnvcc in turn, and checks rnvcc's bytes.

From tests/: python3 -m bench [PART...]. sccache and ccache must be in PATH.
"""

import argparse
import contextlib
import itertools
import os
import shlex
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import HAS_GPU, KERNELS, NVCC, THREE_ARCHS, Farm, run

from .contenders import CORES, Ccache, Contender, Rnvcc, Sccache, pinned
from .project import sample_commands, write_project
from .slow_link import SlowLink

ARCHS = {1: THREE_ARCHS[2:], 3: THREE_ARCHS}
FILES = ["small", "blocks", "sort", "instances", "host_heavy"]
CONTENDERS = ["nvcc", "nvcc --threads", "sccache", "ccache", "rnvcc"]
LAUNCH = """int main() {
    float *data, sum[1000];
    cudaMalloc(&data, 3 * sizeof sum);
    cudaMemset(data, 0, 3 * sizeof sum);
    vector_add<<<4, 256>>>(data, data + 1000, data + 2000, 1000);
    return cudaMemcpy(sum, data + 2000, sizeof sum, cudaMemcpyDeviceToHost) || sum[0];
}
"""


def median(timings, field="wall"):
    return statistics.median(getattr(timing, field) for timing in timings)


def show(timings):
    walls = [timing.wall for timing in timings]
    scale, unit = (1000, "ms") if median(timings) < 0.1 else (1, "s")
    spread = f" ±{(max(walls) - min(walls)) * scale / 2:.2f}" if len(walls) > 1 else ""
    return f"{median(timings) * scale:.2f}{spread} {unit}"


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(title, *cells):
    print(f"\n## {title}\n")
    row(*cells)
    row(*["---"] * len(cells))


def gain(times, peer):
    return median(times[peer]) / median(times["rnvcc"])


def hit_times(contender, flags, repeat):
    contender.time(*flags)
    time.sleep(0.1)
    contender.time(*flags)
    return [contender.time(*flags) for _ in range(repeat)]


class Bench:
    def __init__(self, folder, stack, options):
        self.folder, self.stack, self.options = folder, stack, options
        self.numbers = itertools.count(100)
        self.client_cores = CORES[: max(1, len(CORES) // 4)]
        self.farm = self.new_farm(CORES[len(self.client_cores) :] or CORES)
        self.plain = Contender("nvcc", [NVCC])
        self.threads = Contender("nvcc --threads", [NVCC, "--threads", 8])
        self.sccache = stack.enter_context(contextlib.closing(Sccache(folder)))
        self.ccache = Ccache(folder)
        self.rnvcc = self.new_client(self.farm.token("client"))
        self.write("small")
        for contender in (self.sccache, self.ccache, self.rnvcc):
            contender.time(*self.flags("small", 1))

    def new_farm(self, cores):
        os.sched_setaffinity(0, cores)
        farm = self.stack.enter_context(Farm(self.folder / f"farm-{next(self.numbers)}"))
        farm.add_worker(slots=len(cores), preexec_fn=pinned(cores))
        os.sched_setaffinity(0, CORES)
        return farm

    def new_client(self, join, cores=None):
        client = Rnvcc(self.folder / f"home-{next(self.numbers)}", join, cores or self.client_cores)
        return self.stack.enter_context(contextlib.closing(client))

    def write(self, name):
        """With new host and device code, so that no cache has any stage of it."""
        number = next(self.numbers)
        extra = f"__global__ void edited(int *p) {{ *p = {number}; }}\nint fresh = {number};\n"
        Path(f"{name}.cu").write_text((KERNELS / f"corpus/{name}.cu").read_text() + extra)

    def edit_kernel(self, name):
        start, _, end = Path(f"{name}.cu").read_text().rpartition("*p = ")
        Path(f"{name}.cu").write_text(f"{start}*p = {next(self.numbers)};{end.partition(';')[2]}")

    def flags(self, name, archs):
        return [
            "-O2",
            "-MD",
            "-MF",
            f"{name}.d",
            "-c",
            f"{name}.cu",
            "-o",
            f"{name}.o",
            *ARCHS[archs],
        ]

    def expect(self, route, rnvcc=None):
        stats = (rnvcc or self.rnvcc).client.stats()
        assert route in stats["calls"] and not stats["reasons"], stats
        return stats

    def check(self, flags, output):
        """Compares what rnvcc has just written with nvcc's bytes, and gives nvcc's time."""
        ours = Path(output).read_bytes()
        timing = self.threads.time(*flags, "--keep")
        assert ours == Path(output).read_bytes()
        return timing

    def race(self, flags, output, times, slow_peers, *oracle_flags):
        """Times a cold compile by each contender."""
        slow = [self.plain, self.ccache] if slow_peers else []
        for contender in [*slow, self.sccache, self.rnvcc]:
            times[contender.name].append(contender.time(*flags))
        self.expect("remote")
        times[self.threads.name].append(self.check([*flags, *oracle_flags], output))

    def cold(self):
        heading("One cold file", "file", "archs", *CONTENDERS, "vs sccache", "vs --threads")
        ratios = []
        for name, archs in itertools.product(self.options.files, self.options.archs):
            times = {name: [] for name in CONTENDERS}
            for repeat in range(self.options.repeat):
                self.write(name)
                slow_peers = self.options.all_peers and not repeat
                self.race(self.flags(name, archs), f"{name}.o", times, slow_peers)
            cells = [show(timings) if timings else "" for timings in times.values()]
            ratios.append(gain(times, "sccache"))
            row(name, archs, *cells, f"{ratios[-1]:.2f}×", f"{gain(times, 'nvcc --threads'):.2f}×")
        print(f"\nGeometric mean against sccache: {statistics.geometric_mean(ratios):.2f}×")

    def outside(self):
        if not self.options.commands:
            return
        peers = ["nvcc --threads", "sccache"]
        hits = ["sccache's hit", "ccache's hit", "rnvcc's hit"]
        heading("Another project", "file", *peers, "rnvcc", "vs sccache", *hits)
        ratios = []
        for name, flags in sample_commands(self.options.commands, self.options.sample):
            times = {name: [] for name in CONTENDERS}
            # rnvcc's own choice, for a file with no external symbol.
            self.race([*flags, "-o", "unit.o"], "unit.o", times, False, "--frandom-seed=1")
            ratios.append(gain(times, "sccache"))
            again = [[self.sccache.time(*flags, "-o", "unit.o")]]
            again += [hit_times(c, [*flags, "-o", "unit.o"], 20) for c in (self.ccache, self.rnvcc)]
            self.expect("cached")
            cold = [show(times[contender]) for contender in (*peers, "rnvcc")]
            row(name, *cold, f"{ratios[-1]:.2f}×", *map(show, again))
        print(f"\nGeometric mean against sccache: {statistics.geometric_mean(ratios):.2f}×")

    def hits(self):
        heading("Local hit", "file", "sccache", "ccache", "rnvcc", "vs ccache", "vs sccache")
        for name in ("small", "sort"):
            self.write(name)
            flags, times = self.flags(name, 1), {}
            for contender in (self.sccache, self.ccache, self.rnvcc):
                repeat = self.options.repeat if contender is self.sccache else 100
                times[contender] = hit_times(contender, flags, repeat)
            assert self.expect("cached")["calls"]["cached"] == 101
            self.check(flags, f"{name}.o")
            ours = median(times[self.rnvcc])
            row(
                name,
                *map(show, times.values()),
                *[f"{median(times[peer]) / ours:.1f}×" for peer in (self.ccache, self.sccache)],
            )

    def preprocessing(self, flags):
        plan = run([NVCC, "--dryrun", "--keep", *flags]).stderr.splitlines()
        return [shlex.split(line[3:]) for line in plan if " -E " in line]

    def thrust(self):
        heading("The Thrust file with three architectures", "work", "rnvcc", "peer", "ratio")
        flags, repeat = self.flags("sort", 3), range(self.options.repeat)
        team = ["--team", "thrust"]
        rnvcc = self.new_client(self.farm.token("client", "--publish", *team))
        self.write("small")
        self.write("sort")
        rnvcc.time(*flags)
        row("bytes sent, first time", self.expect("remote", rnvcc)["bytes"]["sent"], "", "")
        self.sccache.time(*flags)
        hit = [self.sccache.time(*flags)]

        ours, theirs = [], []
        for _ in repeat:
            self.edit_kernel("sort")
            theirs.append(self.sccache.time(*flags))
            ours.append(rnvcc.time(*flags))
        sent = self.expect("remote", rnvcc)["bytes"]["sent"] // len(repeat)
        row(
            "edit in a kernel",
            show(ours),
            f"sccache {show(theirs)}",
            f"{median(theirs) / median(ours):.2f}×",
        )
        row("bytes sent for that edit", sent, "", "")
        passes = sum(self.plain.time(command=command).cpu for command in self.preprocessing(flags))
        cpu = median(ours, "cpu")
        row(
            "client CPU",
            f"{cpu:.2f} s",
            f"sccache's hit {hit[0].cpu:.2f} s",
            f"{hit[0].cpu / cpu:.1f}×",
        )
        row("client CPU", f"{cpu:.2f} s", f"bare passes {passes:.2f} s", f"{cpu / passes - 1:+.0%}")

        arrivals = []
        for _ in repeat:
            newcomer = self.new_client(self.farm.token("client", *team))
            newcomer.time(*self.flags("small", 1))
            newcomer.client.stats()
            arrivals.append(newcomer.time(*flags))
            assert not self.expect("cached", newcomer)["run"]
        self.check(flags, "sort.o")
        row(
            "hit from the farm",
            show(arrivals),
            f"sccache's local hit {show(hit)}",
            f"{median(hit) / median(arrivals):.0f}×",
        )

        link = SlowLink(self.farm.port, 0.05, 20e6)
        far = self.new_client(
            self.farm.token("client", *team, "--url", f"https://127.0.0.1:{link.port}")
        )
        distant = []
        for _ in range(len(repeat) + 1):
            self.edit_kernel("sort")
            distant.append(far.time(*flags))
        self.expect("remote", far)
        row(
            "that edit at 50 ms, 20 Mbit/s",
            show(distant[1:]),
            f"loopback {show(ours)}",
            f"{median(distant[1:]) - median(ours):+.2f} s",
        )

    def passthrough(self):
        heading("A call that passes through", "call", "nvcc", "rnvcc", "more")
        times = [[c.time("--version") for _ in range(200)] for c in (self.plain, self.rnvcc)]
        self.rnvcc.client.stats()
        row(
            "--version", *map(show, times), f"{(median(times[1]) - median(times[0])) * 1000:.2f} ms"
        )

    def smoke(self):
        heading("One launch of a compiled kernel", "command", "local program", "rnvcc", "ratio")
        if not HAS_GPU:
            return row("no GPU", "", "", "")
        source = KERNELS / "vector_add.cu"
        Path("launch.cu").write_text(source.read_text() + LAUNCH)
        self.plain.time("-O2", "-arch=native", "launch.cu", "-o", "launch")
        for command in (["smoke", source], ["run", "./launch"]):
            self.rnvcc.time(*command)
            local, ours = [], []
            for _ in range(7):
                # Each finds the GPU idle, and the worker has made its next context.
                time.sleep(0.8)
                local.append(self.plain.time(command=["./launch"]))
                ours.append(self.rnvcc.time(*command))
            row(command[0], show(local), show(ours), f"{median(local) / median(ours):.1f}×")
        self.expect("cached")

    def project(self):
        heading(f"A cold build of {self.options.project_files} files", "build", "time")
        write_project("project", self.options.project_files)
        own, rest = CORES[:2], CORES[2:] or CORES
        rnvcc = self.new_client(self.new_farm(rest).token("client"), own)

        def make(contender, jobs, flag=""):
            command = ["make", "-s", "-B", "-C", "project", f"-j{jobs}"]
            compiler = f"NVCC={contender.command[0]} -arch=sm_90 {flag}"
            return contender.time(compiler, command=command).wall

        limits = [make(self.plain, len(CORES))]
        row(f"nvcc on {len(CORES)} cores", f"{limits[0]:.2f} s")
        sources = sorted(Path("project").glob("*.cu"))
        passes = [p for s in sources for p in self.preprocessing(["-O2", "-arch=sm_90", "-c", s])]
        Path("passes").write_text("".join(shlex.join(words) + "\0" for words in passes))
        xargs = ["xargs", "-0", "-a", "passes", "-n1", f"-P{len(own)}", "sh", "-c"]
        limits.append(Contender("", xargs, cores=own).time().wall)
        row(f"preprocessing alone on {len(own)}", f"{limits[1]:.2f} s")
        load = ["make", "-s", "-B", "-C", "project", f"-j{len(rest)}", f"NVCC={NVCC}"]
        with subprocess.Popen(load, preexec_fn=pinned(rest)):
            crowded = Contender("", xargs, cores=own).time().wall
        row(f"the same while nvcc builds on the other {len(rest)}", f"{crowded:.2f} s")
        ours = make(rnvcc, 4 * len(CORES))
        assert self.expect("remote", rnvcc)["calls"] == {"remote": len(sources)}
        objects = {path: path.read_bytes() for path in Path("project").glob("*.o")}
        make(self.plain, len(CORES), "--keep")
        assert all(made == path.read_bytes() for path, made in objects.items())
        row(
            f"rnvcc on {len(own)} and {len(rest)}",
            f"{ours:.2f} s, {max(limits) / ours:.0%} of the slower limit's speed",
        )

    def memory(self):
        heading("Memory with 200 calls at once", "process", "peak")
        write_project("many", 200)
        calls = [
            self.rnvcc.start("-ptx", f"many/part{n}.cu", "-o", f"many/{n}.ptx") for n in range(200)
        ]
        peaks = {}
        while running := [call.pid for call in calls if call.poll() is None]:
            for pid in running + self.rnvcc.helper_pids():
                with contextlib.suppress(OSError, IndexError):
                    peak = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]
                    peaks[pid] = int(peak) / 1024
            time.sleep(0.2)
        assert self.expect("remote")["calls"] == {"remote": 200}
        row("the largest wrapper", f"{max(peaks.get(call.pid, 0) for call in calls):.1f} MB")
        row("the agent", f"{peaks[self.rnvcc.helper_pids()[0]]:.1f} MB")


def main():
    parts = ["cold", "hits", "thrust", "passthrough", "smoke", "project", "memory", "outside"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, metavar="PART", help=", ".join(parts))
    parser.add_argument("--repeat", type=int, default=3, help="runs of each slow measurement")
    parser.add_argument("--files", nargs="+", default=FILES, choices=FILES)
    parser.add_argument("--archs", nargs="+", default=[1, 3], type=int, choices=[1, 3])
    parser.add_argument("--project-files", type=int, default=100)
    parser.add_argument(
        "--commands",
        type=lambda path: Path(path).resolve(),
        help="another project's compile_commands.json, for the part 'outside'",
    )
    parser.add_argument("--sample", type=int, default=6, help="how many of its CUDA files")
    parser.add_argument(
        "--best-peers-only",
        dest="all_peers",
        action="store_false",
        help="leave out plain nvcc and ccache from the cold runs",
    )
    options = parser.parse_args()
    if missing := [peer for peer in ("sccache", "ccache") if not shutil.which(peer)]:
        parser.error(f"{' and '.join(missing)} must be in PATH")
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    print(f"{len(CORES)} cores; medians ± half the range")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        Path(folder, "work").mkdir()
        os.chdir(Path(folder, "work"))
        bench = Bench(Path(folder), stack, options)
        for part in options.parts:
            getattr(bench, part)()


main()
