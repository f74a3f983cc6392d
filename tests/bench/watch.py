"""Times `rnvcc trace` on large builds, and the page's and Prometheus's requests on large farms.

From tests/: python3 -m bench.watch. It needs the packages of requirements.txt.
"""

import contextlib
import json
import os
import resource
import struct
import tempfile
from pathlib import Path

from harness import SMALL, THREE_ARCHS, Client, Farm, wait_until
from watching import IdleWorkers, number, send

REQUESTS = 100


def repeat_call(journal, entry, calls):
    """As if the call had been made every 20 ms. An entry starts with its time."""
    began, rest = 1 << 40, entry[4 + len(number(1 << 40)) :]
    entries = (number(began + 20 * i) + rest for i in range(calls))
    journal.write_bytes(b"".join(struct.pack("<I", len(entry)) + entry for entry in entries))


def cpu_ms(client, *args):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    client.rnvcc(*args)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def time_trace(client):
    [journal] = client.home.rglob("*.journal")
    entry = journal.read_bytes()
    print(f"A call for three architectures takes {len(entry)} bytes of the journal.")
    for calls in 1000, 10000:
        repeat_call(journal, entry, calls)
        assert json.loads(client.rnvcc("trace", "--json").stdout)["calls"]["remote"] == calls
        words, file = cpu_ms(client, "trace"), cpu_ms(client, "trace", "-o", "trace.json")
        size = (client.dir / "trace.json").stat().st_size / 1e6
        print(f"{calls} calls: trace {words:.0f} ms of CPU; with -o {file:.0f} ms, {size:.0f} MB")


def server_ms(farm):
    tasks = Path(f"/proc/{farm.server.process.pid}/task")
    stats = (tasks / name / "schedstat" for name in os.listdir(tasks))
    return sum(int(stat.read_text().split()[0]) for stat in stats) / 1e6


def time_requests(farm, count):
    workers = [(f"node-{i}", "x86_64", 64, []) for i in range(count - 1)]
    with IdleWorkers(farm, workers), contextlib.closing(farm.connect()) as connection:
        wait_until(lambda: len(farm.status()["workers"]) == count)
        for path in "/v1/status", "/v1/history", "/metrics":
            size = len(send(connection, path, farm.admin).body)
            before = server_ms(farm)
            for _ in range(REQUESTS):
                send(connection, path, farm.admin)
            each = (server_ms(farm) - before) / REQUESTS
            print(f"{count} workers: {path} {each:.2f} ms of the server's CPU, {size / 1e3:.0f} KB")


def main():
    with tempfile.TemporaryDirectory() as folder, Farm(Path(folder, "farm")) as farm:
        farm.add_worker()
        client = Client(Path(folder, "home"), Path(folder, "work"), farm.admin)
        client.write("unit.cu", SMALL)
        client.rnvcc("-c", "unit.cu", *THREE_ARCHS)
        client.down()
        time_trace(client)
        for count in 50, 500:
            time_requests(farm, count)


if __name__ == "__main__":
    main()
