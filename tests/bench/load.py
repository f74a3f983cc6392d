"""Loads one server with simulated clients and workers, on loopback.

From tests/: python3 -m bench.load. The build needs -DRNVCC_TESTS=ON.
"""

import argparse
import resource
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

from harness import BIN, Farm


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"workers": 500, "slots": 4, "clients": 500, "stages": 100_000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--shared", action="store_true", help="use Redis and S3")
    options = parser.parse_args()
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    with tempfile.TemporaryDirectory() as folder, Farm(folder, shared=options.shared) as farm:
        joins = [farm.token("worker", "--url", farm.url)]
        with ThreadPoolExecutor(16) as pool:
            joins += pool.map(farm.token, ["client"] * options.clients)
        for other in farm.servers[1:]:
            other.daemon.stop()
        command = [BIN.parent / "tests/load", f"--server={farm.server.process.pid}"]
        command += [f"--{name}={getattr(options, name)}" for name in ("workers", "slots", "stages")]
        subprocess.run(command, input="\n".join(joins), text=True, check=True, timeout=1800)
        if options.shared:
            [scripts] = [s for s in farm.queue.ask("INFO", "commandstats") if "_eval:" in s]
            each = int(scripts.split("usec=")[1].split(",")[0]) / farm.status()["stages_run"]
            print(f"Redis spent {each:.0f} us in the ledger's script for each stage")


if __name__ == "__main__":
    main()
