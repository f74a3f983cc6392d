"""What a worker and each sandbox add to the tools' own processor time.

From tests/: python3 -m bench.sandbox [FILES]. It needs perf.
"""

import collections
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import KERNELS, Client, Farm, run

SAMPLES_PER_MS = 2
SANDBOX = {"bwrap", "rnvcc-bwrap", "rnvcc-warden", "loader"}


def measure(folder, sandbox, source, count):
    with Farm(folder / "farm") as farm:
        worker = farm.add_worker("--sandbox", sandbox, slots=2)
        client = Client(folder / "home", folder / "work", farm.token("client"))

        def compile_new(number):
            text = (KERNELS / "corpus" / source).read_text()
            client.write(f"unit{number}.cu", f"int unique{number};\n{text}")
            client.rnvcc("-c", f"unit{number}.cu")

        compile_new(count)
        sampling = ["-e", "cpu-clock", "-F", str(SAMPLES_PER_MS * 1000), "-o", folder / "samples"]
        perf = subprocess.Popen(["perf", "record", "-q", *sampling, "-p", str(worker.process.pid)])
        time.sleep(1)
        for number in range(count):
            compile_new(number)
        perf.send_signal(signal.SIGINT)
        perf.wait()
        client.down()
    names = run(["perf", "script", "-i", folder / "samples", "-F", "comm"]).stdout.split()
    parts = collections.Counter(
        "worker" if name == "rnvcc-worker" else "sandbox" if name in SANDBOX else "tools"
        for name in names
    )
    return [parts[part] / SAMPLES_PER_MS / count for part in ("worker", "sandbox", "tools")]


def main():
    count = int(sys.argv[1]) if sys.argv[1:] else 20
    print("| file | sandbox | worker, ms | sandbox, ms | tools, ms |\n|---|---|--:|--:|--:|")
    for source, files in (("small.cu", count), ("sort.cu", max(count // 10, 1))):
        for sandbox in ("bubblewrap", "landlock"):
            with tempfile.TemporaryDirectory() as folder:
                costs = measure(Path(folder), sandbox, source, files)
            print(
                "|", " | ".join([source, sandbox, *(f"{ms:.0f}" for ms in costs)]), "|", flush=True
            )


if __name__ == "__main__":
    main()
