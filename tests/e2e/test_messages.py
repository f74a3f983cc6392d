"""Diagnostics are nvcc's: once, in order, with their quoted lines and their colours."""

import os
import pty
import subprocess

import pytest

from harness import BIN, NVCC, SMALL, THREE_ARCHS

NOISY = """#warning from the preprocessor
#include "noisy.h"
__global__ void kernel(int *out) { int spare; *out = 1; }
int compare(int a, unsigned b) {\treturn a < b; /* é */ }
"""


@pytest.fixture
def noisy(client):
    client.write("unit.cu", NOISY)
    client.write("noisy.h", "int ignore(int parameter) { return 0; }\n")
    return client


@pytest.mark.parametrize("host", ["g++", "clang++"])
@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_warnings_of_every_tool(noisy, host, locale):
    flags = ["-c", "unit.cu", "-ccbin", host, "-Xcompiler=-Wall,-Wextra", "-Xptxas=-v"]
    said = noisy.same_as_nvcc(*flags, env={"LC_ALL": locale}).stderr
    assert all(part in said for part in ["the preprocessor", "spare", "registers", "a < b"])
    noisy.same_as_nvcc(*flags, env={"LC_ALL": locale}, route="cached")


def test_a_quoted_line_follows_an_edit_to_its_comment(noisy):
    flags = ["-c", "unit.cu", "-Xcompiler=-Wall,-Wextra"]
    noisy.same_as_nvcc(*flags)
    noisy.write("noisy.h", "int ignore(int parameter) { return 0; } // new words\n")
    assert "new words" in noisy.same_as_nvcc(*flags).stderr


def test_another_language_keeps_the_host_compile_here(noisy):
    flags = ["-c", "unit.cu", "-Xcompiler=-Wall,-Wextra"]
    noisy.same_as_nvcc(*flags, env={"LANGUAGE": "de"}, reasons=["locale"])


def on_terminal(client, *command):
    ours, theirs = pty.openpty()
    env = client.env | {"TERM": "xterm"}
    process = subprocess.Popen(command, cwd=client.dir, env=env, stdin=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError):
        while True:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert process.wait() == 0
    return shown


@pytest.mark.parametrize("host", ["g++", "clang++"])
def test_colours(noisy, host):
    flags = ["-c", "unit.cu", "-ccbin", host, "-Xcompiler=-Wall,-Wextra"]
    assert "\x1b[" not in noisy.rnvcc(*flags).stderr
    shown = on_terminal(noisy, BIN / "rnvcc", *flags)
    assert noisy.stats()["calls"] == {"remote": 2}
    assert b"\x1b[" in shown
    assert shown == on_terminal(noisy, NVCC, "--keep", *flags)


@pytest.mark.parametrize(
    ("text", "flags", "route"),
    [
        ("int x = missing;", [], "remote"),
        ("#if __CUDA_ARCH__ == 890\nint x = missing;\n#endif", [], "remote"),
        ('__global__ void bad() { asm("nonsense;"); }', [], "remote"),
        ("int f(int unused) { return 0; }", ["-Xcompiler=-Wall,-Wextra,-Werror"], "remote"),
        ("int f() { int spare; return 0; }\n#ifdef __CUDA_ARCH__\n#error no\n#endif", [], "remote"),
        ('#include "absent.h"', [], "local"),
    ],
    ids=["front-end", "one-arch", "ptxas", "host", "device-pass", "host-pass"],
)
def test_errors_come_once_and_leave_no_object(client, text, flags, route):
    client.write("unit.cu", SMALL + text + "\n")
    reasons = ["preprocessor-error"] if route == "local" else []
    ours = client.same_as_nvcc(
        "-c",
        "unit.cu",
        *THREE_ARCHS,
        *flags,
        route=route,
        reasons=reasons,
        env={"RNVCC_FALLBACK": "local"},
    )
    assert ours.returncode and not ours.files


@pytest.mark.parametrize(
    ("flags", "route", "reasons"),
    [
        ("-arch=sm_21", "passthrough", ["refused-by-nvcc"]),
        ("--device-emulation", "passthrough", ["refused-by-nvcc"]),
        ("-Xptxas -abi=no", "remote", []),
        ("-o absent/unit.o", "passthrough", ["special-file"]),
    ],
)
def test_dropped_flags_get_the_error_of_nvcc(client, flags, route, reasons):
    client.write("unit.cu", SMALL)
    ours = client.same_as_nvcc("-cubin", "unit.cu", *flags.split(), route=route, reasons=reasons)
    assert ours.stderr


@pytest.mark.parametrize(
    "mistake",
    [
        'int f() { return missing("out of memory"); }',
        'static_assert(0, "No space left on device");',
    ],
)
def test_an_error_that_quotes_a_machines_complaint_is_still_the_sources(client, mistake):
    client.write("unit.cu", SMALL + mistake + "\n")
    assert client.same_as_nvcc("-c", "unit.cu").returncode
