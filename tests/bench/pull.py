"""Times `rnvcc toolchain pull` of a toolkit: python3 -m bench.pull [TOOLKIT]."""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path

from bench.slow_link import SlowLink
from harness import Client, Farm


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(title, client, *options):
    began, cpu = time.monotonic(), cpu_seconds()
    pulled = json.loads(client.rnvcc("toolchain", "pull", "--json", *options).stdout)
    seconds, cpu = time.monotonic() - began, cpu_seconds() - cpu
    print(f"| {title} | {pulled['fetched_bytes'] >> 20} | {seconds:.1f} | {cpu:.1f} |")
    return pulled["name"]


def main(toolkit="/usr/local/cuda"):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        began = time.monotonic()
        with Farm(folder / "farm", "--offer-toolkit", toolkit) as farm:
            print(f"The server started in {time.monotonic() - began:.2f} s.\n")
            print("| pull | MiB | seconds | the client's CPU seconds |\n|---|--:|--:|--:|")
            client = Client(folder / "home", folder, farm.token("client"))
            for title, options in [("the compiler", []), ("every library too", ["--with=all"])]:
                name = measure(title, client, *options)
                measure(f"{title}, already here", client, *options)
                client.rnvcc("toolchain", "remove", name)
            link = SlowLink(farm.port, 0.04, 16e6)
            join = farm.token("client", "--url", f"https://127.0.0.1:{link.port}")
            measure(
                "the compiler, 40 ms away, 16 Mbit/s a connection",
                Client(folder / "far", folder, join),
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
