"""Loads one server with simulated clients and workers, on loopback.

From tests/: python3 -m bench.load. The build needs -DRNVCC_TESTS=ON.
"""

import argparse
import resource
import subprocess
import tempfile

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
        joins += [farm.token("client") for _ in range(options.clients)]
        for other in farm.servers[1:]:
            other.daemon.stop()
        command = [BIN.parent / "tests/load", f"--server={farm.server.process.pid}"]
        command += [f"--{name}={getattr(options, name)}" for name in ("workers", "slots", "stages")]
        subprocess.run(command, input="\n".join(joins), text=True, check=True, timeout=1800)


if __name__ == "__main__":
    main()
