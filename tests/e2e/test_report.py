"""rnvcc report, against ptxas, nvlink, the toolkit's occupancy calculator and a real driver."""

import json
import random
import re
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import KERNELS, LONG, NVCC, SMALL, files_in, nvcc_version, run

# Each kernel is heavy on another resource.
VARIED = r"""
__constant__ float table[100];
__device__ __noinline__ float pick(float *from, int n)
{
    float copy[20];
    for (int i = 0; i < 20; i++) copy[i] = from[i];
    return copy[n];
}
template <int N> __device__ __forceinline__ void churn(float *data, int rounds)
{
    float a[N];
#pragma unroll
    for (int i = 0; i < N; i++) a[i] = data[i * blockDim.x + threadIdx.x];
#pragma unroll 1
    while (rounds--)
#pragma unroll
        for (int i = 0; i < N; i++) a[i] = a[i] * a[(i + 7) % N] + 1;
#pragma unroll
    for (int i = 0; i < N; i++) data[i * blockDim.x + threadIdx.x] = a[i];
}
template <int N> __device__ __forceinline__ void stage(float *data, int n)
{
    __shared__ float tile[N];
    tile[threadIdx.x] = table[n];
    __syncthreads();
    data[threadIdx.x] = tile[n];
}
extern "C" {
__global__ void light(float *data, int n) { data[threadIdx.x] = n; }
__global__ void caller(float *data, int n) { *data = pick(data, n); }
__global__ void hungry(float *data, int n) { churn<72>(data, n); }
__global__ void __launch_bounds__(1024, 1) spiller(float *data, int n) { churn<72>(data, n); }
__global__ void __launch_bounds__(192, 2) bounded(float *data, int n) { stage<1600>(data, n); }
__global__ void tiled(float *data, int n) { stage<11400>(data, n); }
__global__ void fenced(float *data, int n) { asm volatile("bar.sync 11;"); *data = n; }
}
"""
VARIED_NAMES = ["light", "caller", "hungry", "spiller", "bounded", "tiled", "fenced"]
SPILLS = ["spill_store_bytes", "spill_load_bytes"]


def report(client, *args, **options):
    return json.loads(client.rnvcc("report", "--json", *args, **options).stdout)["kernels"]


def by_name(rows):
    assert len({row["name"] for row in rows}) == len(rows)
    return {row["name"]: row for row in rows}


def without(rows, *keys):
    return [{key: row[key] for key in row if key not in keys} for row in rows]


def toolkit_archs():
    return [int(name[3:]) for name in run([NVCC, "--list-gpu-code"]).stdout.split()]


def every_arch():
    return [f"-gencode=arch=compute_{n},code=sm_{n}" for n in toolkit_archs()]


def from_oldest_ptx():
    """Every architecture too, at the cost of one run of the front end."""
    archs = toolkit_archs()
    return [f"-arch=compute_{min(archs)}", "-code=" + ",".join(f"sm_{n}" for n in archs)]


def number(pattern, text):
    return sum(map(int, re.findall(pattern, text)))


def ptxas_figures(log):
    figures = {}
    for entry in log.split("Compiling entry function ")[1:]:
        symbol, arch = re.match(r"'(.*)' for '(.*)'", entry).groups()
        frame, used = re.search(rf"for {re.escape(symbol)}\n(.*)\n.*(Used .*)", entry).groups()
        figures[symbol, arch] = {
            "registers": number(r"(\d+) registers", used),
            "shared_bytes": number(r"(\d+) bytes smem", used),
            "stack_frame_bytes": number(r"(\d+) bytes stack frame", frame),
            "spill_store_bytes": number(r"(\d+) bytes spill stores", frame),
            "spill_load_bytes": number(r"(\d+) bytes spill loads", frame),
        }
        # These depend on the release and the architecture.
        for key, pattern in [
            ("barriers", r"(\d+) barriers"),
            ("constant_bytes", r"(\d+) bytes cmem"),
            ("stack_bytes", r"(\d+) bytes cumulative stack"),
        ]:
            if re.search(pattern, used):
                figures[symbol, arch][key] = number(pattern, used)
    return figures


def same_as_ptxas(client, source, *flags):
    rows = report(client, source, *flags)
    assert client.stats()["calls"] == {"remote": 1}
    plain = client.run(NVCC, "-fatbin", "-Xptxas", "-v", source, *flags, "-o", "plain.fatbin")
    expected = ptxas_figures(plain.stderr)
    assert expected and sorted((row["symbol"], row["arch"]) for row in rows) == sorted(expected)
    for row in rows:
        figures = expected[row["symbol"], row["arch"]]
        assert {key: row[key] for key in figures} == figures, row
    return rows


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """VARIED as plain nvcc builds it for sm_90."""
    folder = tmp_path_factory.mktemp("built")
    (folder / "varied.cu").write_text(VARIED)
    for command in [
        ["-c", "varied.cu", "--keep"],
        ["-cubin", "varied.ptx", "-o", "varied.cubin"],
        ["-cubin", "varied.ptx", "-o", "tight.cubin", "-maxrregcount=40"],
        ["-fatbin", "varied.ptx", "-o", "packed.fatbin", "-Xfatbin", "-compress-all"],
    ]:
        run([NVCC, "-arch=sm_90", *command], cwd=folder)
    return folder


def test_examples_equal_ptxas_on_every_architecture(client):
    archs = toolkit_archs()
    for source in [client.write("varied.cu", VARIED), *sorted(KERNELS.glob("*.cu"))]:
        rows = same_as_ptxas(client, source, *(every_arch() if LONG else from_oldest_ptx()))
        assert {row["arch"] for row in rows} == {f"sm_{n}" for n in archs}
        assert all(row["occupancy_percent"] for row in rows)


def test_thrust_equals_ptxas_and_its_names_fit_the_table(client):
    rows = same_as_ptxas(
        client, KERNELS / "corpus/sort.cu", *(every_arch() if LONG else ["-arch=sm_90"])
    )
    assert max(len(row["name"]) for row in rows) > 300
    assert not any(row["name"].startswith("_Z") for row in rows)
    table = client.rnvcc("report", "plain.fatbin").stdout
    assert max(map(len, table.splitlines())) <= 100
    assert "DeviceRadixSortOnesweepKernel<" in table


def test_a_second_report_is_cached_and_nothing_stays_behind(client):
    client.write("a.cu", SMALL)
    client.write("sub/a.cpp", "__global__ void other(int *p) { *p = VALUE; }")
    client.write("flags.rsp", "-DVALUE=3 -MD -MF a.d")
    before = files_in(client.dir)
    args = ["-x", "cu", "a.cu", "sub/a.cpp", "-c", "-o", "a.o", "--keep", "-optf", "flags.rsp"]
    args += ["-maxrregcount", "32", "-arch", "sm_90a"]
    first = report(client, *args)
    assert [(row["file"], row["name"], row["arch"]) for row in first] == [
        ("a.cu", "scale(float*)", "sm_90a"),
        ("sub/a.cpp", "other(int*)", "sm_90a"),
    ]
    assert client.stats()["calls"] == {"remote": 2}
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: report(client, *args), range(3))) == [first] * 3
    assert client.stats()["calls"] == {"cached": 6}
    assert files_in(client.dir) == before
    assert not list(client.home.rglob("*.fatbin"))
    client.same_as_nvcc("-c", "a.cu", "-arch=sm_90a")


def test_a_compile_error_is_the_compilers_own(client):
    client.write("bad.cu", "__global__ void k() { missing(); }")
    done = client.rnvcc("report", "bad.cu", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert '"missing" is undefined' in done.stderr and "cannot compile 'bad.cu'" in done.stderr


def test_ptx_is_assembled_for_a_source_and_unknown_in_a_binary(client, built):
    rows = report(client, built / "varied.cu", "-arch=compute_90", "-maxrregcount=40")
    assert client.stats()["calls"] == {"remote": 2}
    assert {row["code"] for row in rows} == {"assembled"}
    assert by_name(rows)["hungry"]["spill_store_bytes"] > 0
    ignored = ["file", "code", "launch_bounds", *SPILLS]
    assert without(rows, *ignored) == without(report(client, built / "tight.cubin"), *ignored)

    client.write("small.cu", SMALL)
    specific = report(client, "small.cu", "-gencode=arch=compute_90a,code=compute_90a", "-dc")
    assert [(row["arch"], row["spill_load_bytes"]) for row in specific] == [("sm_90a", 0)]

    client.run(NVCC, "-fatbin", "-arch=compute_90", built / "varied.ptx", "-o", "ptx.fatbin")
    rows = by_name(report(client, "ptx.fatbin"))
    assert set(rows) == set(VARIED_NAMES)
    known = {key: value for key, value in rows["bounded"].items() if value is not None}
    assert known == {
        "name": "bounded",
        "symbol": "bounded",
        "arch": "compute_90",
        "file": "ptx.fatbin",
        "code": "ptx",
        "launch_bounds": {"max_threads": 192, "min_blocks": 2},
    }


def test_binaries_of_every_kind_give_the_sources_figures(client, built):
    expected = report(client, built / "varied.cu", "-arch=sm_90")
    assert by_name(expected)["spiller"]["spill_load_bytes"] > 0
    assert by_name(expected)["tiled"]["module_constant_bytes"] == 400
    assert by_name(expected)["light"]["launch_bounds"] == {}
    client.write("main.c", "int main(void) { return 0; }")
    client.write("build/notes.txt", "not code")
    shutil.copy(built / "varied.o", client.dir / "build")
    client.run("ar", "rcs", "build/lib.a", "build/notes.txt", "build/varied.o")
    client.run(NVCC, "-arch=sm_90", "build/varied.o", "main.c", "-o", "build/program")
    client.run(
        NVCC, "-arch=sm_90", "-shared", "-Xcompiler=-fPIC", built / "varied.cu", "-o", "lib.so"
    )
    files = [
        built / "packed.fatbin",
        "build/varied.o",
        "build/lib.a",
        "build/program",
        "lib.so",
        "build",
    ]
    if nvcc_version() >= (12, 8):
        lz4 = ["-fatbin", "--compress-mode=speed", "-Xfatbin", "-compress-all", "-o", "lz4.fatbin"]
        client.run(NVCC, "-arch=sm_90", built / "varied.ptx", *lz4)
        files.append("lz4.fatbin")
    client.stats()
    for file in files:
        rows = report(client, file, env={"PATH": "/nonexistent"})
        assert without(rows, "file", *SPILLS) == without(expected, "file", *SPILLS), file
        assert {row[key] for row in rows for key in SPILLS} == {None}
    assert client.stats()["calls"] == {}
    assert report(client, "build/lib.a")[0]["file"] == "build/lib.a(varied.o)"
    bounds = by_name(report(client, built / "varied.cubin"))["bounded"]["launch_bounds"]
    assert bounds == {"max_threads": 192, "min_blocks": None}


def test_separable_code_has_the_figures_of_its_device_link(client):
    client.write(
        "user.cu",
        """__device__ float far(float *, int);
        static __global__ void user(float *p, int n) { *p = far(p, n); }
        void launch() { user<<<1, 1>>>(0, 0); }""",
    )
    client.write(
        "far.cu",
        """__device__ float far(float *p, int n) {
            __shared__ float tile[64];
            float copy[40];
            for (int i = 0; i < 40; i++) copy[i] = p[i];
            tile[threadIdx.x] = copy[n];
            __syncthreads();
            return tile[n];
        }""",
    )
    (row,) = report(client, "user.cu", "far.cu", "-dc", "-arch=sm_80")
    assert client.stats()["calls"] == {"remote": 2, "passthrough": 1}
    (client.dir / "build").mkdir()
    client.run(NVCC, "-arch=sm_80", "-dc", "user.cu", "far.cu", "-odir", "build")
    (unlinked,) = report(client, "build")
    objects = ["build/user.o", "build/far.o"]
    log = client.run(
        NVCC, "-arch=sm_80", "-dlink", *objects, "-Xnvlink=-v", "-o", "build/link.o"
    ).stderr
    expected = {
        "name": "user(float*, int)",
        "code": "machine",
        "registers": number(r"(\d+) registers", log),
        "stack_bytes": number(r"(\d+) stack", log),
        "shared_bytes": number(r"(\d+) bytes smem", log),
    }
    assert expected["stack_bytes"] >= 160 and expected["shared_bytes"] == 256
    for found in [row, *report(client, *objects), *report(client, "build")]:
        assert {key: found[key] for key in expected} == expected
    assert len(report(client, "build")) == 1
    assert (row["file"], row["spill_store_bytes"]) == ("user.cu", 0)

    alone = client.rnvcc("report", "--json", "build/user.o")
    assert "Undefined reference" in alone.stderr and "sm_80 are unknown" in alone.stderr
    for found in [unlinked, *json.loads(alone.stdout)["kernels"]]:
        assert (found["code"], found["registers"], found["stack_bytes"]) == ("unlinked", None, None)


def test_an_unbounded_stack_is_unknown(client):
    client.write(
        "fib.cu",
        """__device__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
        __global__ void start(int *p) { *p = fib(*p); }""",
    )
    (row,) = report(client, "fib.cu", "-rdc", "true")
    assert row["stack_bytes"] is None and row["registers"] > 0


def test_damaged_files_are_named_and_never_crash(client, built):
    packed = (built / "packed.fatbin").read_bytes()
    client.run("ar", "rcs", "whole.a", built / "varied.o")
    for content, cause in [
        (b"", "no CUDA source, cubin"),
        ((built / "varied.cubin").read_bytes()[:3000], "cut short"),
        (client.read("whole.a")[:-500], "member 'varied.o'"),
        (client.read("whole.a") + b"no member", "archive is damaged"),
        (packed[:-40], "fatbin is cut short"),
        (packed[:24] + b"\xff" * 8 + packed[32:], "impossible sizes"),
        (packed[:72] + struct.pack("<Q", 1 << 40) + packed[80:], "larger than 1 GiB"),
        (packed[:72] + struct.pack("<Q", 100) + packed[80:], "has damaged"),
    ]:
        client.write("bad.bin", content)
        done = client.rnvcc("report", "bad.bin", check=False)
        assert done.returncode == 1 and "'bad.bin'" in done.stderr and cause in done.stderr
    assert "No such file" in client.rnvcc("report", "-O2", "absent.cu", check=False).stderr

    dice = random.Random(1)
    for path in [built / "varied.cubin", built / "packed.fatbin", client.dir / "whole.a"] * 25:
        content = bytearray(path.read_bytes())
        for _ in range(20):
            content[dice.randrange(-2500, 2500)] = dice.choice([0, 255, dice.randrange(256)])
        client.write("bad.bin", bytes(content))
        done = client.rnvcc("report", "bad.bin", check=False)
        assert done.returncode == 0 or (done.returncode == 1 and "'bad.bin'" in done.stderr)


def test_budgets_set_the_exit_status(client, built):
    def breaches(file, *budget):
        done = client.rnvcc("report", "--json", built / file, *budget, check=False)
        found = json.loads(done.stdout)["breaches"]
        assert done.returncode == (3 if found else 0)
        assert all(breach["message"] in done.stderr for breach in found)
        return {breach["name"] for breach in found}

    hungry = by_name(report(client, built / "varied.cubin"))["hungry"]
    assert breaches("varied.cubin", "--max-registers", hungry["registers"]) == set()
    assert breaches("varied.cubin", "--max-registers", hungry["registers"] - 1) == {"hungry"}
    assert breaches("varied.cubin", "--max-shared=8K") == {"tiled"}
    assert breaches("varied.cubin", "--max-stack=0") == {"caller", "spiller"}
    assert breaches("varied.cubin", "--min-occupancy=50") == {"hungry"}
    assert breaches("varied.cu", "-arch=sm_90", "--max-spills=0") == {"spiller"}
    assert breaches("varied.cubin", "--max-spills=0") == set(VARIED_NAMES), "unknown cannot pass"
    assert breaches("varied.cubin", "--max-stack=0", "--kernel=absent") == {""}
    for wrong in ["--max-regs=1", "--no-worse", "--block-size=0", "--min-occupancy=101"]:
        assert client.rnvcc("report", built / "varied.cubin", wrong, check=False).returncode == 2


def test_a_baseline_shows_changes_and_can_be_a_budget(client, built):
    rows = report(client, built / "varied.cubin")
    client.write("saved.json", json.dumps({"kernels": rows}))
    client.rnvcc("report", built / "packed.fatbin", "--baseline=saved.json", "--no-worse")

    renamed = [row | {"name": "gone"} if row["name"] == "light" else row for row in rows]
    client.write("saved.json", json.dumps({"kernels": renamed}))
    args = ["report", built / "tight.cubin", "--baseline=saved.json"]
    difference = json.loads(client.rnvcc(*args, "--json").stdout)["difference"]
    assert [row["name"] for row in difference["added"] + difference["removed"]] == ["light", "gone"]
    assert {c["figure"]: c["worse"] for c in difference["changed"] if c["name"] == "hungry"} == {
        "registers": False,
        "occupancy_percent": False,
        "stack_bytes": True,
    }
    done = client.rnvcc(*args, "--no-worse", check=False)
    assert f"registers {by_name(rows)['hungry']['registers']} -> 40\n" in done.stdout
    assert done.returncode == 3 and "and was 0 in the baseline" in done.stderr

    for text, cause in [
        ("{\n[", "saved.json:2"),
        ("[]", "no list"),
        ('{"kernels": [1]}', "kernel 1"),
    ]:
        client.write("saved.json", text)
        done = client.rnvcc(*args, check=False)
        assert done.returncode == 1 and cause in done.stderr


def test_the_page_stands_alone_and_names_stay_text(client, built):
    name = "<!--<script>\x1b[1m<img src=x>.cubin"
    shutil.copy(built / "varied.cubin", client.dir / name)
    assert "\x1b" not in client.rnvcc("report", name, "--html", "page.html").stdout
    page = client.read("page.html").decode()
    assert "<img" not in page and not re.search(r"https?:|href=|url\(", page)
    data = re.search(r'type="application/json">([^<]*)</script>', page)[1]
    assert json.loads(data)["report"]["kernels"] == report(client, name)


def test_very_long_names_are_demangled_and_told_apart(client):
    types = [f"a_rather_long_name_for_a_policy_type_{n}" for n in range(40)]
    source = "".join(f"struct {name};" for name in types)
    source += "template <class...> struct list; template <class, int> __global__ void deep() {}"
    for n in (1, 2):
        source += f"template __global__ void deep<list<{', '.join(types)}>, {n}>();"
    client.write("deep.cu", source)
    rows = report(client, "deep.cu")
    assert len(rows[0]["symbol"]) > 1500 and rows[0]["name"].startswith("void deep<list<a_rather")
    table = client.rnvcc("report", "deep.cu").stdout
    assert "  deep<list<...>, 1>()\n" in table and "  deep<list<...>, 2>()\n" in table
    assert rows[0]["name"] in client.rnvcc("report", "deep.cu", "--full-names").stdout


# Threads and KiB of shared memory on one multiprocessor, as NVIDIA documents them.
DEVICES = {
    (2048, 64): [50, 53, 60, 62],
    (2048, 96): [52, 61, 70, 72],
    (1024, 64): [75],
    (2048, 164): [80],
    (1536, 100): [86, 88, 89, 120, 121],
    (1536, 164): [87],
    (2048, 228): [90, 100, 103],
    (1536, 228): [101, 110],
    (1024, 228): [107],
}
CALCULATOR = r"""
#include <cstdio>
#include <cuda_occupancy.h>
int main()
{
    int arch, shared_kib, dynamic, size;
    cudaOccDeviceProp sm;
    cudaOccFuncAttributes kernel;
    cudaOccDeviceState state;
    cudaOccResult result;
    while (scanf("%d %d %d %d %zu %d %d %d", &arch, &sm.maxThreadsPerMultiprocessor, &shared_kib,
                 &kernel.numRegs, &kernel.sharedSizeBytes, &kernel.numBlockBarriers, &dynamic,
                 &size) == 8) {
        sm.computeMajor = arch / 10, sm.computeMinor = arch % 10, sm.numSms = 1, sm.warpSize = 32;
        sm.maxThreadsPerBlock = kernel.maxThreadsPerBlock = 1024;
        sm.regsPerMultiprocessor = 65536;
        sm.regsPerBlock = arch == 53 || arch == 62 ? 32768 : 65536;
        sm.sharedMemPerMultiprocessor = shared_kib * 1024, sm.sharedMemPerBlock = 48 * 1024;
        sm.reservedSharedMemPerBlock = arch >= 80 ? 1024 : 0;
        sm.sharedMemPerBlockOptin = sm.sharedMemPerMultiprocessor - sm.reservedSharedMemPerBlock;
        kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
        kernel.maxDynamicSharedSizeBytes = dynamic;
        if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &sm, &kernel, &state, size, dynamic))
            return 1;
        printf("%d %u\n", result.activeBlocksPerMultiprocessor, result.limitingFactors);
    }
}
"""
LIMITER_BITS = {"warps": 1, "registers": 2, "shared memory": 4, "blocks": 8, "barriers": 16}


def test_occupancy_equals_the_toolkits_calculator(client):
    devices = {arch: limits for limits, archs in DEVICES.items() for arch in archs}
    client.write("calculator.cpp", CALCULATOR)
    client.run(NVCC, "calculator.cpp", "-cudart=none", "--no-device-link", "-o", "calculator")
    client.write("varied.cu", VARIED)
    client.run(NVCC, "-fatbin", "varied.cu", *from_oldest_ptx())
    limiters = set()
    for dynamic, block_size in [(0, 32), (0, 100), (3333, 256), (30000, 1000), (70000, 64)]:
        rows = report(
            client, "varied.fatbin", "--dynamic-shared", dynamic, "--block-size", block_size
        )
        questions, ours = [], []
        for row in rows:
            arch = int(row["arch"][3:])
            if arch == 103 and row["barriers"] > 1 and nvcc_version() > (13, 0):
                continue  # Later calculators give sm_103 half as many barriers.
            assert row["max_warps_per_sm"] * 32 == devices[arch][0]
            figures = [arch, *devices[arch], row["registers"], row["shared_bytes"], row["barriers"]]
            curve = [(32 * n, b, None) for n, b in enumerate(row["blocks_per_sm_by_warps"], 1)]
            for size, blocks, limiter in [
                *curve,
                (block_size, row["blocks_per_sm"], row["limiter"]),
            ]:
                if size > row["launch_bounds"].get("max_threads", 1024):
                    assert blocks == 0 and limiter in (None, "launch bounds")
                else:
                    questions.append(" ".join(map(str, [*figures, dynamic, size])))
                    ours.append((blocks, limiter))
        answers = client.run("./calculator", input="\n".join(questions)).stdout.splitlines()
        for question, (blocks, limiter), answer in zip(questions, ours, answers, strict=True):
            their_blocks, their_limiters = map(int, answer.split())
            assert blocks == their_blocks, question
            assert not limiter or LIMITER_BITS[limiter] & their_limiters, question
            limiters.add(limiter)
    assert limiters >= set(LIMITER_BITS)

    for row in report(client, "varied.fatbin"):
        warps, n = max((blocks * n, n) for n, blocks in enumerate(row["blocks_per_sm_by_warps"], 1))
        assert row["block_size"] == 32 * n
        assert abs(row["occupancy_percent"] - 100 * warps / row["max_warps_per_sm"]) < 0.051


def test_an_unknown_architecture_has_unknown_occupancy(client, built):
    cubin = bytearray((built / "varied.cubin").read_bytes())
    cubin[cubin.index(90, 48, 50)] = 250
    client.write("future.cubin", bytes(cubin))
    row = by_name(report(client, "future.cubin"))["light"]
    assert row["arch"] == "sm_250" and row["registers"] > 0
    assert (row["occupancy_percent"], row["limiter"]) == (None, None)


ASK_DRIVER = r"""
#include <cstdio>
#include <cstdlib>
void check(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "%s\n", cudaGetErrorName(error));
        exit(1);
    }
}
void ask(const char *name, void (*kernel)(float *, int), int dynamic)
{
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, kernel));
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, dynamic));
    printf("%s %d %zu", name, attributes.numRegs, attributes.sharedSizeBytes);
    for (int size = 32, blocks; size <= attributes.maxThreadsPerBlock; size += 32) {
        check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, size, dynamic));
        printf(" %d", blocks);
    }
    puts("");
}
"""


@pytest.mark.gpu
def test_occupancy_equals_the_drivers(new_client):
    client = new_client()
    calls = "".join(f'ask("{name}", {name}, atoi(argv[1]));' for name in VARIED_NAMES)
    client.write("ask.cu", f"{VARIED}{ASK_DRIVER}int main(int, char **argv) {{ {calls} }}")
    client.run(NVCC, "-arch=native", "ask.cu", "-o", "ask")
    for dynamic in (0, 3333, 16000):
        rows = by_name(report(client, "ask", "--dynamic-shared", dynamic))
        theirs, ours = {}, {}
        for line in client.run("./ask", dynamic).stdout.splitlines():
            name, *numbers = line.split()
            # The driver is asked up to the largest block that it will launch; none fits past that.
            theirs[name] = list(map(int, numbers)) + [0] * (34 - len(numbers))
        for name, row in rows.items():
            ours[name] = [row["registers"], row["shared_bytes"], *row["blocks_per_sm_by_warps"]]
        assert set(theirs) == set(VARIED_NAMES)
        assert ours == theirs, dynamic
