"""What does not go to the farm still gives nvcc's result, and is counted with its reason."""

import json
import re
import shutil
from pathlib import Path

import pytest

from harness import BIN, NVCC, ROOT, SMALL

CASES = ROOT / "tests/conformance/cases"
# Each case must send work to the farm, and keep work here for these reasons and no other.
CASE_REASONS = {
    "arch-native": {"preprocess-only"},
    "at-file-refused": {"refused-by-nvcc"},
    "ccbin-compiler-replaced": {"opaque-tool"},
    "ccbin-directory": {"opaque-tool"},
    "coverage-notes-file": {"host-flag"},
    "dryrun-prints-plan": {"query"},
    "incbin-payload-edit": {"unnamed-file"},
    "link-options-file": {"link-only"},
    "ptxas-options-file-edit": {"unnamed-file"},
    "rdc-device-link": {"link-only"},
    "rdc-one-source-many-objects": {"no-cuda-input"},
    "rdc-one-source-static-only": {"no-cuda-input"},
    "time-reports": {"unsupported-option"},
    "uncacheable-host-flag": {"host-flag"},
    "x-cu-on-cpp": {"no-cuda-input"},
}
CASES_LEFT_TO_NVCC = {"at-file-refused", "dryrun-prints-plan", "time-reports"}


@pytest.mark.parametrize("case", sorted(path.name for path in CASES.iterdir()))
def test_conformance(client, case):
    shutil.copytree(CASES / case, client.dir, dirs_exist_ok=True)
    done = client.run("bash", "-x", "case.sh", env={"NVCC": BIN / "rnvcc"}, check=False)
    if done.returncode:
        plain = shutil.copytree(CASES / case, client.dir / "plain")
        if client.run("bash", "case.sh", env={"NVCC": NVCC}, cwd=plain, check=False).returncode:
            pytest.skip("this toolkit's own nvcc fails the case")
    assert done.returncode == 0, done.stderr
    stats = client.stats()
    assert set(stats["reasons"]) == CASE_REASONS.get(case, set())
    assert ("remote" in stats["calls"]) == (case not in CASES_LEFT_TO_NVCC)
    assert "failed" not in stats["calls"]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--version", "query"),
        ("--help", "query"),
        ("-E unit.cu", "preprocess-only"),
        ("-M unit.cu", "preprocess-only"),
        ("-c plain.cpp", "no-cuda-input"),
        ("absent.o", "link-only"),
    ],
)
def test_calls_that_stay_with_nvcc(client, flags, reason):
    client.write("unit.cu", SMALL)
    client.write("plain.cpp", "int f() { return 1; }\n")
    client.same_as_nvcc(*flags.split(), route="passthrough", reasons=[reason])


def test_native_processor_keeps_only_the_host_compile_here(client):
    client.write("unit.cu", SMALL)
    client.same_as_nvcc("-c", "-g", "unit.cu", "-Xcompiler=-march=native", reasons=["host-flag"])


def test_a_call_that_asks_about_the_processor_leaves_no_record(client):
    client.write("unit.cu", SMALL)
    client.same_as_nvcc("-ptx", "unit.cu", "-Xcompiler=-march=native")
    assert "processor" in client.last_call()["unrecorded"]


@pytest.mark.parametrize(
    "flags",
    [
        "-MD -odir sub -o {}/x.o",
        "-MD -MMD",
        "-MMD -MD",
        "-MMD -MT=a -MT b",
        "-MD -o=x.y.z",
        "-MP -MD -MF -",
    ],
)
def test_corners_of_dependency_files(client, flags):
    client.write("dir.d/u.v.cu", SMALL)
    (client.dir / "sub").mkdir()
    client.same_as_nvcc("-ptx", "dir.d/u.v.cu", *flags.format(client.dir).split(), route=None)


def test_threads_from_the_environment(client):
    client.write("unit.cu", SMALL)
    client.same_as_nvcc("-c", "unit.cu", env={"NVCC_APPEND_FLAGS": "--threads 4 -MMD -MT x"})


@pytest.mark.parametrize("threads", ["-t1", "-t2"])
def test_threads_change_the_status_of_a_failure(client, threads):
    client.write("unit.cu", '__global__ void bad() { asm("nonsense;"); }\nint x = y;\n')
    client.same_as_nvcc("-c", "unit.cu", threads)


def script(client, name, text):
    client.write(name, "#!/bin/sh\n" + text + "\n").chmod(0o755)
    return client.dir / name


def test_a_plan_from_the_future_goes_to_nvcc(client):
    client.write("unit.cu", SMALL)
    extra = """[ "$1" = --dryrun ] && echo '#$ newtool "unit.ptx"' >&2"""
    future = script(client, "nvcc-next", f'{extra}\nexec {NVCC} "$@"')
    client.rnvcc(future, "-c", "unit.cu")
    assert client.stats()["reasons"] == {"unknown-plan": 1}
    assert "newtool" in client.last_call()["detail"]
    assert client.read("unit.o")


def test_a_script_that_leads_back_to_rnvcc_is_no_loop(client):
    client.write("unit.cu", SMALL)
    script(client, "bin/nvcc", f'exec {BIN}/rnvcc "$@"')
    path = {
        "PATH": f"{client.dir}/bin:{client.env['PATH']}",
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }
    client.run("nvcc", "-ptx", "unit.cu", env=path, timeout=60)
    assert client.stats()["calls"]["remote"] == 1


def test_an_executable_source_is_no_compiler(client):
    client.write("nvcc_test.cu", SMALL).chmod(0o755)
    client.same_as_nvcc("nvcc_test.cu", "-ptx")


def test_behind_ccache(client):
    client.write("unit.cu", SMALL)
    client.rnvcc("shim", "toolkit")
    client.run("ccache", "toolkit/bin/nvcc", "-c", "unit.cu", env={"CCACHE_DIR": client.dir / "c"})
    assert client.stats()["calls"]["remote"] == 1


def test_verify_finds_no_difference(client):
    client.write("unit.cu", SMALL)
    client.write("unit.ptx", "mine")
    for flags in (["-c", "-G", "-MD"], ["-c", "-G", "-MD"], ["-shared", "-Xcompiler=-fPIC"]):
        client.rnvcc("unit.cu", *flags, env={"RNVCC_VERIFY": "on"})
    stats = client.stats()
    assert (stats["verify"], stats["calls"]) == ({"same": 3}, {"remote": 2, "cached": 1})
    names = {path.name for path in client.dir.iterdir()}
    assert names == {"unit.cu", "unit.ptx", "unit.o", "unit.d", "a.out"}
    assert client.read("unit.ptx") == b"mine"


def test_verify_reports_a_difference(client):
    client.write("unit.cu", SMALL)
    odd = script(
        client, "nvcc-odd", f'[ "$1" = --dryrun ] || set -- "$@" -lineinfo\nexec {NVCC} "$@"'
    )
    said = client.rnvcc(odd, "-ptx", "unit.cu", env={"RNVCC_VERIFY": "on"}).stderr
    assert "unit.ptx differs from nvcc's" in said
    assert client.stats()["verify"] == {"different": 1}
    assert b".loc" in client.read("unit.ptx") and b".loc" not in client.read("unit.ptx.rnvcc")


def test_the_manual_lists_every_reason(client):
    page = Path(ROOT / "docs/compatibility.md").read_text()
    known = json.loads(client.rnvcc("stats", "--json").stdout)["reasons"]
    assert set(re.findall(r"^\| `([a-z][a-z-]+)` \|", page, re.M)) == set(known)
