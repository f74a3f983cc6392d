"""Clients whose tools are not the workers', and clients with no toolkit at all."""

import hashlib
import json
import os
import platform
import random
import re
import shutil
from pathlib import Path

import pytest

from harness import BIN, NVCC, ROOT, SMALL, Farm, clean_env, files_in, run
from peers import FakeFarm, Proxy, frame, on_terminal

MIB = 1 << 20
TARGET = "targets/x86_64-linux"


def make_toolkit(root, version, below="", libraries=()):
    """Has a toolkit's shape and none of its files. `below` holds its include and lib."""
    contents = {
        "bin/nvcc.profile": b"TOP = $(_HERE_)/..\n",
        "nvvm/libdevice/libdevice.10.bc": random.Random(version).randbytes(5 * MIB + 1),
        Path(below, "include/cuda_runtime_api.h"): b"#define CUDART_VERSION  %d\n" % version,
        Path(below, "include/odd name/empty.h"): b"",
        Path(below, "lib/libcudart.so.1"): b"runtime",
    } | {Path(below, "lib", name): name.encode() for name in libraries}
    for name, data in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    shutil.copy("/bin/true", root / "bin/nvcc")
    return root


@pytest.fixture(scope="module")
def offering(tmp_path_factory):
    """A farm that offers 1.1 as NVIDIA installs it, 1.2 as conda does and 1.10 as pip does."""
    folder = tmp_path_factory.mktemp("offering")
    names = "cufft.so.1 cufftw.so.1 cufft_static.a cublas.so.1 cublasLt.so.1 cusparse.so.1"
    libraries = [f"lib{name}" for name in f"{names} nvJitLink.so.1".split()]
    nvidia = make_toolkit(folder / "nvidia", 1010, TARGET, libraries)
    (nvidia / "include").symlink_to(f"{TARGET}/include")
    (nvidia / "lib64").symlink_to(nvidia / TARGET / "lib")
    (nvidia / TARGET / "lib/libcufft.so").symlink_to("libcufft.so.1")
    conda = make_toolkit(folder / "conda", 1020, TARGET)
    for other in ("bin/python", "lib/libssl.so.3", "include/zlib.h", "etc/secret"):
        (conda / other).parent.mkdir(exist_ok=True)
        (conda / other).write_text("another package's")
    (conda / "lib/libssl.so").symlink_to("libssl.so.3")
    (conda / "lib/libcudart.so").symlink_to(f"../{TARGET}/lib/libcudart.so.1")
    (conda / TARGET / "lib/outside").symlink_to(nvidia / "bin/nvcc")
    (conda / TARGET / "lib/secret").symlink_to(conda / "etc/secret")
    make_toolkit(folder / "pip/nvidia/cu1", 1100)
    offers = [f"--offer-toolkit={folder / name}" for name in ("nvidia", "conda", "pip")]
    with Farm(folder / "farm", *offers) as farm:
        farm.toolkits = folder
        yield farm


@pytest.fixture
def laptop(new_client, offering):
    return new_client(offering.token("client"))


def pull(client, *args):
    pulled = json.loads(client.rnvcc("toolchain", "pull", "--json", *args).stdout)
    return Path(pulled["path"]), pulled


def refusal(client, *args):
    done = client.rnvcc("toolchain", *args, check=False)
    assert done.returncode == 1
    return done.stderr


def listed(client):
    rows = json.loads(client.rnvcc("toolchain", "list", "--json").stdout)
    return {row["name"]: row for row in rows}


def test_each_layout_comes_with_its_own_files_and_no_others(laptop, offering):
    path, pulled = pull(laptop)
    assert pulled["name"] == "1.10"
    assert files_in(offering.toolkits / "pip/nvidia/cu1").items() <= files_in(path).items()
    assert (path / "lib64/libcudart.so").read_text() == "runtime"
    assert os.access(path / "bin/nvcc", os.X_OK)
    assert not os.access(path / "bin/nvcc.profile", os.X_OK)
    path = pull(laptop, "1.1")[0]
    assert os.readlink(path / "lib64") == f"{TARGET}/lib"
    assert os.listdir(path / "lib64") == ["libcudart.so.1"]
    path = pull(laptop, "1.2")[0]
    assert os.listdir(path / "lib") == ["libcudart.so"]
    assert os.listdir(path / TARGET / "lib") == ["libcudart.so.1"]
    assert (path / "lib/libcudart.so").read_text() == "runtime"
    assert b"another package's" not in files_in(path).values()


def test_libraries_come_on_request_with_those_that_they_need(laptop):
    offered = [library["name"] for library in listed(laptop)["1.1"]["libraries"]]
    assert offered == ["cublas", "cufft", "cufft-static", "cusparse", "nvjitlink"]
    path = pull(laptop, "1.1", "--with", "cuFFT")[0]
    assert (path / "lib64/libcufft.so").read_text() == "libcufft.so.1"
    pulled = pull(laptop, "1.1", "--with", " cusparse,")[1]
    assert pulled["libraries"] == ["cufft", "cusparse", "nvjitlink"]
    assert pulled["fetched_bytes"] == len("libcusparse.so.1" + "libnvJitLink.so.1")
    assert re.search(r"cublas .*KiB\n  cufft .* pulled", laptop.rnvcc("toolchain", "list").stdout)
    assert pull(laptop, "1.1", "--with", "all")[1]["libraries"] == offered
    assert "no library 'fft'; it has cublas, cufft" in refusal(laptop, "pull", "1.1", "--with=fft")
    assert "offers CUDA 1.1 and 1.2 and 1.10, but not '9'" in refusal(laptop, "pull", "9")


def test_pulling_again_mends_and_remove_removes(laptop):
    pull(laptop, "1.1")
    path = pull(laptop, "1.2")[0]
    whole = files_in(path)
    (path / "lib/libcudart.so").write_text("RUNTIME")
    assert pull(laptop, "1.2")[1]["fetched_bytes"] == len("runtime")
    assert files_in(path) == whole
    assert listed(laptop)["1.2"]["current"]
    laptop.rnvcc("toolchain", "remove", "1.2")
    assert not path.exists() and listed(laptop)["1.1"]["current"]
    assert "no toolkit '..' was pulled" in refusal(laptop, "remove", "..")


def test_a_broken_pull_leaves_no_toolkit_and_carries_on(new_client, offering):
    with Proxy(offering) as proxy:
        client = new_client(proxy.token("client"), HTTPS_PROXY=proxy.url)
        proxy.budget = 5 * MIB
        assert "cannot pull CUDA 1.10: cannot reach" in refusal(client, "pull")
        proxy.budget = 100 * MIB
        assert listed(client)["1.10"]["path"] is None
        path, pulled = pull(client)
        assert 0 < pulled["fetched_bytes"] < listed(client)["1.10"]["bytes"]
    assert files_in(offering.toolkits / "pip/nvidia/cu1").items() <= files_in(path).items()
    assert not list(path.parent.glob("*.partial"))


def test_the_bar_is_drawn_over_itself_only_on_a_terminal(laptop):
    shown = on_terminal([BIN / "rnvcc", "toolchain", "pull"], laptop.env | {"TERM": "xterm"})
    assert f"\033[K\rCUDA 1.10 [{'#' * 20}] 100% of 5.0 MiB" in shown
    logged = laptop.rnvcc("toolchain", "pull", "1.1").stderr
    assert "100% of" in logged and "\033" not in logged


def test_bytes_that_do_not_match_are_refused(new_client, tmp_path):
    toolkit = make_toolkit(tmp_path / "toolkit", 1000)
    with Farm(tmp_path / "farm", "--offer-toolkit", toolkit) as farm:
        pull(new_client(farm.token("client")))
        (toolkit / "lib/libcudart.so.1").write_text("RUNTIME")
        client = new_client(farm.token("client"))
        assert "'lib/libcudart.so.1' does not match its digest" in refusal(client, "pull")
        assert listed(client)["1.0"]["path"] is None
        assert "needs the role client" in refusal(new_client(farm.token("worker")), "pull")


def test_what_cannot_be_offered_is_named(client, tmp_path):
    assert "--offer-toolkit" in refusal(client, "pull")
    toolkit = make_toolkit(tmp_path / "toolkit", 1000)
    server = [BIN / "rnvcc-server", "--data", tmp_path / "data", "--listen", "127.0.0.1:0"]
    for folders, cause in [([tmp_path], "no bin/nvcc.profile"), ([toolkit] * 2, "both CUDA 1.0")]:
        offers = [f"--offer-toolkit={folder}" for folder in folders]
        done = run(server + offers, check=False, timeout=60)
        assert done.returncode == 1 and cause in done.stderr


def test_no_listing_writes_outside_the_toolkit(new_client, tmp_path):
    def data(path):
        return f"{path}\0\0\1".encode() + hashlib.sha256(b"x").digest()

    def link(path, target):
        return f"{path}\0\2{target}\0".encode()

    def offer(*files, name="1.0"):
        fake.replies |= {
            "/v1/toolkits": {"toolkits": [{"name": name, "processor": platform.machine()}]},
            "/v1/toolkits/listing": frame(b"\0\0\0" + bytes([len(files)]) + b"".join(files)),
            "/v1/toolkits/pieces": frame(b"x"),
        }

    with FakeFarm(tmp_path) as fake:
        client = new_client(fake.join)
        for files in [
            [data("../../../../escaped")],
            [data("a/../../../../../escaped")],
            [data(tmp_path / "escaped")],
            [data("\033[2J/../escaped")],
            [link("a", tmp_path), data("a/escaped")],
            [link("a", "../../../.."), data("a/escaped")],
            [link("a/b", "c"), link("a/b/d", "escaped")],
            [link("escaped", "b"), data("escaped")],
        ]:
            offer(*files)
            said = refusal(client, "pull")
            assert "listing is refused" in said and "\033" not in said
        offer(data("escaped"), name="../..")
        assert "offers no toolkit" in refusal(client, "pull")
        assert not list(tmp_path.rglob("escaped"))
        offer(data("a/b"), link("c/d", "a"))
        assert (pull(client)[0] / "c/d/b").read_text() == "x"


def real_toolkit():
    said = run([NVCC, "--dryrun", "-x", "cu", "-E", "/dev/null"]).stderr
    return Path(re.search(r"_HERE_=(.*)", said)[1]).resolve().parent


WITH_NO_TOOLKIT = """
export PATH=/usr/bin:/bin
"$0" --version 2>&1 | grep -q "rnvcc toolchain pull"
"$0" toolchain pull
cmake -S cmake -B out -G Ninja -DCMAKE_CUDA_COMPILER="$0" -DCMAKE_CUDA_ARCHITECTURES=80
"$0" stats --zero
RNVCC_VERIFY=on cmake --build out
out/app
"$0" down
"""


def test_a_client_with_no_toolkit(new_client, tmp_path):
    toolkit = real_toolkit()
    hidden = {toolkit, Path("/usr/local/cuda").resolve()}
    covers = [word for folder in hidden if folder.exists() for word in ("--tmpfs", folder)]
    with Farm(tmp_path / "farm", "--offer-toolkit", toolkit) as farm:
        farm.add_worker()
        client = new_client(farm.token("client"), CUDA_HOME="", CUDA_PATH="")
        shutil.copytree(ROOT / "tests/projects", client.dir, dirs_exist_ok=True)
        machine = ["bwrap", "--dev-bind", "/", "/", *covers]
        said = client.run(*machine, "sh", "-exc", WITH_NO_TOOLKIT, BIN / "rnvcc").stdout
    assert "rnvcc now uses it" in said and "\n42\n" in said
    stats = client.stats()
    assert (stats["calls"]["remote"], stats["verify"]) == (2, {"same": 2})
    assert set(stats["reasons"]) <= {"link-only", "no-cuda-input"}
    shutil.rmtree(client.home / "toolkits")


def test_a_host_compiler_that_the_worker_lacks(new_client, own_farm):
    """The worker offers gcc. It is kept from clang's files by its sandbox, until they are sent."""
    client = new_client(own_farm.token("client"))
    client.write("unit.cu", SMALL)
    flags = ["-c", "unit.cu", "-ccbin", "clang++", "-allow-unsupported-compiler"]
    own_farm.add_worker()
    assert "clang" not in str(own_farm.status()["workers"])
    ours = client.same_as_nvcc(*flags)
    assert b"clang version" in ours.files["unit.o"]
    assert {"cudafe++", "cicc", "ptxas", "fatbinary", "host"} <= set(ours.stats["run"])
    assert ours.stats["bytes"]["sent"] > 10 * MIB


def test_a_worker_that_takes_no_tools_leaves_the_stages_here(new_client, own_farm, fake_nvcc):
    own_farm.add_worker("--own-tools-only")
    client = new_client(own_farm.token("client"), RNVCC_FALLBACK="local")
    client.write("unit.cu", SMALL)
    said = client.rnvcc(fake_nvcc, "-cubin", "unit.cu", "-Xptxas=sleep:0").stderr
    assert "compiling locally: no worker can run" in said
    stats = client.stats()
    assert (stats["calls"], stats["reasons"]) == ({"local": 1}, {"no-worker": 1})


def test_a_farm_without_the_host_compiler_runs_the_other_stages(new_client, own_farm):
    worker = own_farm.add_worker("--own-tools-only")
    client = new_client(own_farm.token("client"), RNVCC_FALLBACK="local")
    # A warning of the host compiler's makes a second round.
    client.write("unit.cu", SMALL + "bool less(int a, unsigned b) { return a < b; }\n")
    flags = ["-ccbin", "clang++", "-Xcompiler=-Wsign-compare", "-c", "unit.cu"]
    ours = client.same_as_nvcc(*flags, reasons=["no-worker"])
    assert {"cicc", "host"} <= set(ours.stats["run"]) and "sign-compare" in ours.stderr
    assert len(list(client.home.glob("cache/*/own/results/*/*"))) == 2
    there = {event["tool"] for event in worker.events("stage")}
    assert there == {"cudafe++", "cicc", "ptxas", "fatbinary"}
    client.same_as_nvcc(*flags, route="cached")


OTHER_PROCESSOR = """
#include <sys/auxv.h>
unsigned long __getauxval(unsigned long type);
unsigned long getauxval(unsigned long type)
{
    return type == AT_PLATFORM ? (unsigned long)"other" : __getauxval(type);
}
"""


def test_another_processor_type_leaves_the_stages_here(new_client, own_farm):
    client = new_client(own_farm.token("client"), RNVCC_FALLBACK="local")
    client.write("unit.cu", SMALL)
    client.run(
        "gcc", "-shared", "-fPIC", client.write("other.c", OTHER_PROCESSOR), "-o", "other.so"
    )
    disguise = {"LD_PRELOAD": client.dir / "other.so", "ASAN_OPTIONS": "verify_asan_link_order=0"}
    own_farm.add_worker(env=clean_env(**disguise))
    assert f"this {platform.machine()} machine" in client.rnvcc("-c", "unit.cu").stderr
    stats, ours = client.stats(), client.read("unit.o")
    assert (stats["calls"], stats["reasons"]) == ({"local": 1}, {"no-worker": 1})
    client.run(NVCC, "-c", "unit.cu", "--keep")
    assert ours == client.read("unit.o")
    assert re.search(r"failed +workers +0 of 1", client.rnvcc("doctor", check=False).stdout)
