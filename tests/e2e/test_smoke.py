"""Smoke tests and program runs, through server and worker, from a client that sees no GPU.

Tests of the `pool` fixture run twice: on a stand-in for the driver, and on a real GPU.
"""

import json
import shutil
import struct
import subprocess
from xml.etree import ElementTree

import pytest

from harness import BIN, HAS_GPU, KERNELS, ROOT, Farm, clean_env, wait_until

BWRAP = shutil.which("rnvcc-bwrap", path=BIN) or "bwrap"
WITHOUT_GPU = [BWRAP, "--bind", "/", "/", "--dev", "/dev"] if HAS_GPU else []
EXAMPLES = sorted(path.name for path in KERNELS.glob("*.cu"))


@pytest.fixture(scope="module")
def fake_pool(tmp_path_factory, fake_driver):
    with Farm(tmp_path_factory.mktemp("pool")) as farm:
        farm.worker = farm.add_worker(env=clean_env(LD_LIBRARY_PATH=fake_driver))
        yield farm


@pytest.fixture(params=["fake_pool", pytest.param("farm", marks=pytest.mark.gpu, id="gpu")])
def pool(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def laptop(new_client):
    def make(farm, *token_options):
        client = new_client(farm.token("client", *token_options))
        shutil.copy(ROOT / "tests/kernels/faulty.cu", client.dir)
        client.remote = lambda *args: client.run(*WITHOUT_GPU, BIN / "rnvcc", *args, check=False)
        return client

    return make


def describe(kernel, *more):
    lines = [f"smoke: {kernel}", "block 64", "arg out i32[64] output", "expect out sequence 0 1"]
    return "\n".join([*lines, *more]) + "\n"


def smoke(client, text, *options):
    client.write("faulty.smoke", text)
    done = client.remote("smoke", "faulty.cu", "--json", *options)
    assert done.stdout, done.stderr
    tests = json.loads(done.stdout)["tests"]
    assert done.returncode == (not all(test["passed"] for test in tests))
    for test in tests:
        print(test["kernel"], "passed" if test["passed"] else f"{test['cause']}: {test['message']}")
    return tests


@pytest.mark.gpu
@pytest.mark.parametrize("example", EXAMPLES)
def test_every_example_passes(laptop, farm, example):
    client = laptop(farm)
    assert client.run(*WITHOUT_GPU, "nvidia-smi", check=False).returncode
    done = client.remote("smoke", KERNELS / example)
    print(done.stdout.replace(str(ROOT), "."))
    assert done.returncode == 0 and "PASS" in done.stdout, done.stderr
    assert "0 failed, 0 kernels loaded but not run" in done.stdout


FAULTS = {
    "wrong": ("wrong-result", "1 of the 64 elements of 'out' are wrong"),
    "overrun": ("overrun", "wrote out[64]"),
    "unwritten": ("unwritten", "the first is out[9]"),
    "illegal": ("cuda-error", "CUDA_ERROR_ILLEGAL_ADDRESS"),
    "asserts": ("cuda-error", "CUDA_ERROR_ASSERT"),
    "spins": ("timeout", "still running after 1 s"),
}


@pytest.mark.parametrize("kernel", FAULTS)
def test_a_fault_is_named_and_the_next_job_works(laptop, pool, request, kernel):
    if kernel == "asserts" and "fake_pool" in request.node.name:
        pytest.skip("only a GPU asserts")
    client = laptop(pool)
    checks = len(pool.worker.events("gpu-checked"))
    failed, after = smoke(client, describe(kernel, "timeout 1") + describe("right"))
    cause, words = FAULTS[kernel]
    assert not failed["passed"] and failed["cause"] == cause and words in failed["message"]
    assert (
        after["passed"] and after["median_us"] > 0 and after["printed"] == "hello from the kernel\n"
    )
    assert smoke(client, describe("right"))[0]["passed"]
    assert len(pool.worker.events("gpu-checked")) - checks == (cause in ("cuda-error", "timeout"))
    if kernel == "wrong":
        assert failed["wrong"] == [{"buffer": "out", "index": 7, "got": "8", "expected": "7"}]
    if kernel == "asserts":
        assert "threadIdx.x != 3" in failed["printed"]


def test_arguments_are_checked_against_the_kernel(laptop, pool):
    text = "smoke: right\narg out i32 1\nsmoke: right\nsmoke: absent\n"
    size, count, name = (test["message"] for test in smoke(laptop(pool), text))
    assert "has 8 bytes, but i32 has 4" in size and "takes 1 arguments" in count
    assert "no kernel 'absent'" in name


def test_a_loaded_kernel_is_never_shown_as_passed(laptop, pool):
    client = laptop(pool)
    assert "PASS" not in client.remote("smoke", "faulty.cu").stdout
    client.write("mine.txt", describe("right") + describe("wrong") + describe('"<odd>&'))
    shown = client.remote("smoke", "faulty.cu", "--tests", "mine.txt", "--junit", "out.xml").stdout
    assert "PASS right (mine.txt:1)" in shown and "out[7] is 8, expected 7" in shown
    assert "driver" in shown and "loaded only" in shown
    cases = ElementTree.parse(client.dir / "out.xml").iter("testcase")
    marks = {case.get("name"): [part.tag for part in case] for case in cases}
    assert marks["right (line 1)"] == [] and marks["overrun"] == ["skipped"]
    assert marks["wrong (line 5)"] == marks['"<odd>& (line 9)'] == ["failure"]


def test_the_compile_is_cached_and_the_run_is_not(laptop, fake_pool):
    client = laptop(fake_pool)
    smoke(client, describe("right"))
    before = fake_pool.status()["stages_run"]
    client.stats()
    smoke(client, describe("right"))
    assert client.stats()["calls"] == {"cached": 1}
    assert fake_pool.status()["stages_run"] == before + 1


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("tool", "kernel"),
    [
        ("memcheck", "reads_past"),
        ("racecheck", "races"),
        ("initcheck", "reads_unset"),
        ("synccheck", "syncs_badly"),
    ],
)
def test_a_sanitizer_finding_fails_the_test(laptop, farm, tool, kernel):
    found, clean = smoke(laptop(farm), describe(kernel) + describe("right"), "--sanitize", tool)
    assert found["cause"] == "sanitizer" and kernel in found["sanitizer"]
    assert clean["passed"]


def test_choosing_a_gpu(laptop, fake_pool, own_farm):
    client = laptop(fake_pool)
    for wanted in ("sm_86", "model b"):
        client.write("faulty.smoke", "")
        assert client.remote("smoke", "faulty.cu", "--gpu", wanted).returncode == 0
    done = client.remote("smoke", "faulty.cu", "--gpu", "sm_75")
    assert done.returncode == 1 and "it has: sm_86 Model B, sm_90 Model A" in done.stderr
    done = laptop(own_farm).remote("run", "true")
    assert done.returncode == 125 and "no worker of the farm has a GPU" in done.stderr


def test_running_code_is_a_right_of_the_token(laptop, fake_pool):
    client = laptop(fake_pool, "--no-gpu")
    for command in (["smoke", "faulty.cu"], ["run", "true"]):
        assert "may not run code on the farm's GPUs" in client.remote(*command).stderr


def test_a_gpu_that_fails_its_self_test_is_withdrawn(laptop, own_farm, fake_driver, tmp_path):
    driver = shutil.copytree(fake_driver, tmp_path / "driver")
    worker = own_farm.add_worker(env=clean_env(LD_LIBRARY_PATH=driver))
    client = laptop(own_farm)
    (driver / "broken").touch()
    smoke(client, describe("illegal"))
    wait_until(lambda: own_farm.status()["workers"][0]["gpus"] == ["sm_86 Model B"])
    assert "are wrong" in worker.events("gpu-withdrawn")[0]["why"]
    assert smoke(client, describe("right"))[0]["passed"]


def npy(kind, shape, data, order="False", version=1):
    header = f"{{'descr': '{kind}', 'fortran_order': {order}, 'shape': {shape}, }}\n".encode()
    length = struct.pack("<H" if version == 1 else "<I", len(header))
    return b"\x93NUMPY" + bytes([version, 0]) + length + header + data


COUNTING = struct.pack("<64i", *range(64))


def test_descriptions_as_people_save_them(laptop, fake_pool):
    client = laptop(fake_pool)
    client.write("my data.npy", npy("<i4", (8, 8), COUNTING, version=2))
    text = "\ufeff" + describe("right", '\texpect out file "my data.npy"  # both', "grid 1, 1, 1")
    assert smoke(client, text.replace("\n", " \r\n"))[0]["passed"]
    (client.dir / "faulty.smoke").unlink()
    comment = "/* smoke: right\r\n * block 64\r\n * arg out i32[64] output */\r\n"
    client.write("faulty.cu", comment.encode() + client.read("faulty.cu"))
    assert "PASS right (faulty.cu:1)" in client.remote("smoke", "faulty.cu").stdout


@pytest.mark.parametrize(
    ("line", "data", "words"),
    [
        ("blocks 4", b"", "not 'blocks'"),
        ("grid 0", b"", "from 1 up"),
        ("block 1 2 3 4", b"", "one to three numbers"),
        ("arg x float 1", b"", "'float' is no type"),
        ("arg x u8 300", b"", "300 does not fit the type u8"),
        ("arg x f32[0] output", b"", "a buffer's size"),
        ("arg x f64[99999999999x99999999999] output", b"", "limit of 4 GiB"),
        ("arg x f32[4] values 1 2 3", b"", "do not fill evenly"),
        ("arg x f32[4] sequence 1", b"", "START and STEP"),
        ("expect in finite", b"", "'in' is not a buffer"),
        ("expect out constant 1 roughly", b"", "'roughly' is not expected"),
        ("expect out file absent.npy", b"", "absent.npy': No such file"),
        ("expect out file a.npy", b"1,2,3,4,5,6,7,8", "a.npy: it is no .npy file"),
        ("expect out file a.npy", npy("<f8", (64,), COUNTING), "type 'f8'"),
        ("expect out file a.npy", npy(">i4", (64,), COUNTING), "big-endian"),
        ("expect out file a.npy", npy("<i4", (8, 8), COUNTING, "True"), "Fortran order"),
        ("expect out file a.npy", npy("<i4", (8, 4), COUNTING), "32 elements"),
        ("expect out file a.npy", npy("<i4", (64,), COUNTING[:-1]), "255 bytes"),
        ("expect out file a.npy", npy("<i4", (64,), b"")[:30], "inside its header"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_description_names_its_file_line_and_cause(new_client, line, data, words):
    client = new_client()
    client.write("unit.cu", "")
    client.write("a.npy", data)
    client.write("unit.smoke", describe("right", line))
    done = client.rnvcc("smoke", "unit.cu", check=False)
    assert done.returncode == 1 and "unit.smoke:5: " in done.stderr and words in done.stderr


PROGRAM = r"""#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int library_value(void);
int main(int argc, char **argv)
{
    char word[32] = "";
    if (fscanf(fopen("data/in.txt", "r"), "%31s", word) != 1 || access("private.txt", F_OK) == 0)
        return 1;
    printf("%s %s %s %d\n", argv[2], word, getenv("GREETING"), library_value());
    fflush(stdout);
    fputs("to stderr\n", stderr);
    sleep(atoi(argv[1]));
    fputs("result", fopen("results/out.txt", "w"));
    return 3;
}
"""


@pytest.fixture
def program(laptop, pool):
    client = laptop(pool)
    client.write("data/in.txt", "data")
    client.write("private.txt", "")
    library = client.write("lib/value.c", "int library_value(void) { return 42; }")
    client.run("gcc", "-shared", "-fPIC", library, "-o", "lib/libvalue.so")
    client.run("gcc", client.write("main.c", PROGRAM), "-Llib", "-lvalue", "-Wl,-rpath,$ORIGIN/lib")
    client.options = [
        "run",
        "--file",
        "data",
        "--output",
        "results/out.txt",
        "--env",
        "GREETING=hi",
    ]
    return client


def test_run_sends_libraries_and_data_and_brings_back_results(program):
    done = program.remote(*program.options, "./a.out", "0", "--two words")
    assert (done.returncode, done.stdout, done.stderr) == (
        3,
        "--two words data hi 42\n",
        "to stderr\n",
    )
    assert program.read("results/out.txt") == b"result"
    (program.dir / "lib/libvalue.so").unlink()
    done = program.remote(*program.options, "./a.out")
    assert done.returncode == 125 and "needs libvalue.so" in done.stderr


def test_run_streams_output_and_has_a_deadline(program):
    command = [BIN / "rnvcc", *program.options, "--timeout", "2", "./a.out", "30", "early"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=program.dir, env=program.env, **options) as process:
        assert process.stdout.readline() == "early data hi 42\n"
        assert "limit of 2 s" in process.stderr.read()
    assert process.returncode == 124


@pytest.mark.gpu
def test_run_compiles_a_source_and_can_sanitize_it(laptop, farm):
    client = laptop(farm)
    main = """int main(int argc, char **) { int *p; cudaMalloc(&p, 256);
        (argc > 1 ? reads_past : right)<<<1, 64>>>(p); return cudaDeviceSynchronize() != 0; }"""
    client.write("main.cu", client.read("faulty.cu").decode() + main)
    done = client.remote("run", "main.cu")
    assert (done.returncode, done.stdout) == (0, "hello from the kernel\n"), done.stderr
    done = client.remote("run", "--sanitize", "memcheck", "main.cu", "badly")
    assert done.returncode == 86 and "Invalid __global__ read" in done.stdout, done.stderr


@pytest.mark.gpu
def test_ctest_runs_gpu_tests_on_the_pool(laptop, farm):
    client = laptop(farm)
    options = [
        f"-DCMAKE_CUDA_COMPILER={BIN}/rnvcc",
        f"-DCMAKE_CUDA_ARCHITECTURES={client.rnvcc('archs').stdout.strip()}",
        "-DCMAKE_SYSTEM_NAME=Linux",
        f"-DCMAKE_CROSSCOMPILING_EMULATOR={BIN}/rnvcc;run",
    ]
    client.run("cmake", "-S", ROOT / "tests/projects/ctest", "-B", "out", *options)
    client.run("cmake", "--build", "out")
    assert client.run(*WITHOUT_GPU, "out/check", 10, 285, check=False).returncode == 1
    shown = client.run(*WITHOUT_GPU, "ctest", "--test-dir", "out", "--output-on-failure").stdout
    print(shown.partition("\n")[2].replace(str(client.dir), "."))
    assert "100% tests passed" in shown
