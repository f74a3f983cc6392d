"""What makes a tool faster takes effect, and changes no byte."""

import contextlib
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
