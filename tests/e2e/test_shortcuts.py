"""What makes a tool faster takes effect, and changes no byte."""

import collections
import contextlib
import json
import os
import time
from pathlib import Path

import pytest

from harness import KERNELS, SMALL, clean_env

HUNGRY_TOOLS = {"cc1plus", "cudafe++", "cicc"}


def descendants(pid):
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            yield child
            yield from descendants(child)


def tools_with_huge_pages(pid):
    with contextlib.suppress(OSError):
        for child in descendants(pid):
            flags = Path(f"/proc/{child}/smaps").read_text()
            if " hg" in flags:
                yield Path(f"/proc/{child}/comm").read_text().strip()


@pytest.mark.skipif(
    not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="the kernel has no huge pages"
)
@pytest.mark.parametrize("choice", ["on", "off"])
@pytest.mark.parametrize("route", ["remote", "local"])
def test_huge_pages(new_client, own_farm, route, choice):
    worker = own_farm.add_worker(env=clean_env(RNVCC_HUGE_PAGES=choice))
    join = own_farm.token("client") if route == "remote" else None
    client = new_client(join, RNVCC_HUGE_PAGES=choice, RNVCC_FALLBACK="never" if join else "local")
    flags = ["-O2", "-c", KERNELS / "corpus/blocks.cu"]
    compile, seen = client.start(*flags), set()
    while compile.poll() is None:
        seen.update(tools_with_huge_pages(worker.process.pid if join else compile.pid))
        time.sleep(0.02)
    assert compile.returncode == 0 and client.stats()["calls"] == {route: 1}
    assert seen & HUNGRY_TOOLS == (HUNGRY_TOOLS if choice == "on" else set())
    (client.dir / "blocks.o").unlink()
    client.same_as_nvcc(*flags, route="cached")


def test_system_headers_keep_their_names_through_links(client):
    """gcc names a system header by its real path if that is shorter."""
    client.write("s/plain.h", "const char *plain = __FILE__;\n")
    client.write("t.h", "const char *linked = __FILE__;\n")
    (client.dir / "s/linked.h").symlink_to("../t.h")
    (client.dir / "s/probed.h").symlink_to("nowhere.h")
    (client.dir / "a/long/way").mkdir(parents=True)
    (client.dir / "a/long/way/round").symlink_to(client.dir / "s")
    includes = (
        "#include <plain.h>\n#include <linked.h>\n#if __has_include(<probed.h>)\n#error\n#endif\n"
    )
    client.write("unit.cu", includes + SMALL)
    folders = [client.dir / "absent", client.dir / "a/long/../long/way/round"]
    done = client.same_as_nvcc("-MD", "-c", "unit.cu", *(f"-isystem={path}" for path in folders))
    assert os.fsencode(client.dir / "t.h") in done.files["unit.o"]
    assert os.fsencode(client.dir / "s/plain.h") in done.files["unit.d"]


def stages_of_last_call(client):
    """By tool and result."""
    client.rnvcc("trace", "-o", client.home / "trace.json")
    events = json.loads((client.home / "trace.json").read_text())["traceEvents"]
    began = max(event["ts"] for event in events if event.get("cat") == "call")
    stages = collections.defaultdict(list)
    for event in events:
        if event.get("ts", -1) >= began:
            stages[event["name"], event.get("args", {}).get("result")].append(event)
    return stages


@pytest.mark.parametrize("route", ["remote", "local"])
def test_a_wrong_module_id_is_given_up_early_and_not_guessed_again(new_client, own_farm, route):
    """As in a file whose headers need the id before its first external symbol."""
    worker = own_farm.add_worker(slots=4)
    join = own_farm.token("client") if route == "remote" else None
    client = new_client(join, RNVCC_LOCAL_JOBS=4, RNVCC_FALLBACK="never" if join else "local")
    kernels = (KERNELS / "corpus/instances.cu").read_text()

    def compile(symbol, factor):
        host = f"#ifndef __CUDA_ARCH__\nint {symbol} = {factor};\n#endif\n"
        client.write("unit.cu", host + kernels + SMALL.replace("2.0f", f"{factor}.0f"))
        client.same_as_nvcc("-dc", "unit.cu", route=route, reasons=[] if join else ["no-farm"])
        return stages_of_last_call(client)

    def cicc_waited(stages):
        [cicc], [cudafe] = stages["cicc", "ran"], stages["cudafe++", "ran"]
        return cicc["ts"] >= cudafe["ts"] + cudafe["dur"]

    first = compile("first", 3)
    assert cicc_waited(first) and not first["cicc", "guess"]
    if join:
        ends = [event["end"] for event in worker.events("stage") if event["tool"] == "cicc"]
        assert ends == ["cancelled", "done"]
    assert not cicc_waited(compile("first", 4))
    assert cicc_waited(compile("renamed", 5))
    assert not cicc_waited(compile("renamed", 6))
