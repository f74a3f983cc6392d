"""Build systems, with one setting changed. Each compile is also verified against nvcc."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from harness import BIN, NVCC, ROOT, SMALL

# Build systems ask nvcc things and link with it; nothing else may stay on this machine.
EXPECTED_REASONS = {"link-only", "no-cuda-input", "query", "preprocess-only"}


@pytest.fixture
def project(client):
    shutil.copytree(ROOT / "tests/projects", client.dir, dirs_exist_ok=True)
    return client


def build(client, *command, remote, **env):
    client.stats()
    done = client.run(*command, env={"RNVCC_VERIFY": "on"} | env)
    stats = client.stats()
    assert stats["calls"].get("remote", 0) == remote
    assert stats["verify"] == {"same": remote + stats["calls"].get("cached", 0)}, done.stdout
    assert set(stats["reasons"]) <= EXPECTED_REASONS
    return done


def configure(client, source, *options, **env):
    client.run("cmake", "-S", source, "-B", "out", *options, env=env)


AS_COMPILER = [f"-DCMAKE_CUDA_COMPILER={BIN}/rnvcc"]
AS_LAUNCHER = [f"-DCMAKE_CUDA_COMPILER={NVCC}", f"-DCMAKE_CUDA_COMPILER_LAUNCHER={BIN}/rnvcc"]


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
@pytest.mark.parametrize("setting", [AS_COMPILER, AS_LAUNCHER], ids=["compiler", "launcher"])
def test_cmake(project, generator, setting):
    configure(project, "cmake", "-G", generator, "-DCMAKE_CUDA_ARCHITECTURES=80", *setting)
    build(project, "cmake", "--build", "out", remote=2)
    assert project.run("out/app").stdout == "42\n"
    header = project.dir / "src/scale.h"
    header.write_text(header.read_text() + "extern int added;\n")
    build(project, "cmake", "--build", "out", remote=2)


@pytest.mark.parametrize("which", ["all", "all-major"])
def test_cmake_sets_of_architectures(project, which):
    # CMake keeps its own list, so this needs one that is newer than the toolkit.
    cmake = Path(sys.executable).with_name("cmake")
    project.run(cmake, "-S", "cmake", "-B", "out", "-DCMAKE_CUDA_ARCHITECTURES=80", *AS_COMPILER)
    project.stats()
    done = project.run(cmake, "--build", "out", "-t", f"{which}-archs")
    shown = sorted(int(n) for n in re.findall(r"-arch compute_(\d+)", done.stderr))
    listed = project.read(f"out/{which}.txt").decode()
    assert shown == sorted(int(n) for n in re.findall(r"\d+", listed))
    stats = project.stats()
    assert (stats["calls"], stats["run"]["cicc"]) == ({"remote": 1}, len(shown))


@pytest.mark.parametrize("variable", ["PATH", "CUDA_BIN_PATH", "CUDA_TOOLKIT_ROOT_DIR"])
def test_legacy_findcuda(project, variable):
    project.rnvcc("shim", "toolkit")
    shim = project.dir / "toolkit"
    options = [f"-D{variable}={shim}"] if variable == "CUDA_TOOLKIT_ROOT_DIR" else []
    env = {"PATH": f"{shim}/bin:{project.env['PATH']}"} if variable == "PATH" else {variable: shim}
    configure(project, "findcuda", *options, **env)
    assert f"CUDA_NVCC_EXECUTABLE:FILEPATH={shim}/" in project.read("out/CMakeCache.txt").decode()
    if variable == "PATH":
        assert "registers" in build(project, "cmake", "--build", "out", remote=3).stderr
        assert project.run("out/app").stdout == "42\n"
        assert list(project.dir.glob("out/**/*.cubin.txt")) and list(
            project.dir.glob("out/**/*.ptx")
        )


def test_the_older_sequence(client):
    client.write("unit.cu", SMALL)
    flags = [f"{client.dir}//./unit.cu", "-Xcompiler", ',"-g"', "-DNVCC"]
    client.same_as_nvcc(*flags, "-cubin", "-o", "unit.cubin")
    client.same_as_nvcc(
        *flags, "-M", "-o", "unit.dep", route="passthrough", reasons=["preprocess-only"]
    )
    client.same_as_nvcc(*flags, "--keep", "-cuda", "-o", "unit_generated.cpp")


def test_meson(project):
    project.rnvcc("shim", "toolkit")
    path = f"{project.dir}/toolkit/bin:{project.env['PATH']}"
    project.run("meson", "setup", "out", "meson", env={"PATH": path})
    build(project, "ninja", "-C", "out", remote=1, PATH=path)
    assert project.run("out/app").stdout == "42\n"


def test_make(project):
    build(project, "make", "-C", "make", "-j2", f"NVCC={BIN}/rnvcc", remote=2)
    assert project.run("make/app").stdout == "42\n"
    assert project.run("make", "-C", "make", "-q", "scale.o", check=False).returncode == 0
    Path(project.dir, "src/scale.h").touch()
    assert project.run("make", "-C", "make", "-q", "scale.o", check=False).returncode == 1


def test_a_line_in_the_style_of_matlab(client):
    client.write("unit.cu", SMALL)
    client.same_as_nvcc(
        "-c",
        "--compiler-options=-D_GNU_SOURCE,-DMATLAB_MEX_FILE,-fexceptions,-fPIC,-pthread",
        '-gencode=arch=compute_90,code="sm_90,compute_90"',
        "unit.cu",
    )
