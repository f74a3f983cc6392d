"""Builds go on, with fallback off, while the farm is harmed in one way after another."""

import collections
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from faults import TroubledFarm
from harness import BIN, NVCC, Client

SEED = int(os.environ.get("RNVCC_TEST_SEED", 1))
FAULTS = int(os.environ.get("RNVCC_TEST_FAULTS", len(TroubledFarm.FAULTS)))
FILES = [f"unit{n}" for n in range(3)]
MAKEFILE = f"""all: {" ".join(name + ".o" for name in FILES)}
%.o: %.cu
\t$(NVCC) -c $< -o $@
"""


def lay_out(client):
    client.write("Makefile", MAKEFILE)
    for n, name in enumerate(FILES):
        kernel = f"__global__ void {name}(float *data) {{ data[threadIdx.x] *= {n}.5f; }}\n"
        client.write(f"{name}.cu", kernel + f"void run{n}() {{ {name}<<<1, 1>>>(0); }}\n")


def make(client, compiler):
    client.run("make", "-j", f"NVCC={compiler}", timeout=400)
    objects = {name: client.read(name + ".o") for name in FILES}
    for name in FILES:
        (client.dir / f"{name}.o").unlink()
    return objects


def harm(troubled, chance, should_stop):
    faults = []
    while len(faults) < FAULTS:
        faults += chance.sample(troubled.FAULTS, len(troubled.FAULTS))
    for fault in faults[:FAULTS]:
        if should_stop:
            break
        troubled.wait(0, 1)
        print(fault.__name__, flush=True)
        fault(troubled)
    return collections.Counter(fault.__name__ for fault in faults[:FAULTS])


@pytest.mark.timeout(600 + 30 * FAULTS)
def test_every_build_ends_with_nvccs_bytes(tmp_path):
    plain = Client(tmp_path / "home", tmp_path / "project")
    lay_out(plain)
    expected = make(plain, f"{NVCC} --keep")
    chance, should_stop, builds = random.Random(SEED), [], 0
    with TroubledFarm(tmp_path / "farm", chance) as troubled, ThreadPoolExecutor() as pool:
        # Each build has a team of its own, so nothing is cached.
        joins = [troubled.join("client", "--team", f"t{n}") for n in range(3 * FAULTS)]
        harming = pool.submit(harm, troubled, chance, should_stop)
        try:
            while not harming.done():
                client = Client(tmp_path / f"home-{builds}", plain.dir, joins[builds])
                try:
                    assert make(client, BIN / "rnvcc") == expected
                    # A job that is sent again may find all of its stages done.
                    assert set(client.stats()["calls"]) <= {"remote", "cached"}
                finally:
                    client.down()
                builds += 1
        finally:
            should_stop.append(True)
        print(f"{builds} builds of {len(FILES)} files through {dict(harming.result())}")
