"""Real farms and clients for tests and benchmarks. Plain nvcc is the oracle."""

import contextlib
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(os.environ.get("RNVCC_BIN", ROOT / "build" / "bin")).resolve()
KERNELS = ROOT / "kernels"
NVCC = shutil.which("nvcc")
HAS_GPU = bool(shutil.which("nvidia-smi"))
LONG = bool(os.environ.get("RNVCC_TEST_LONG"))
THREE_ARCHS = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in (80, 89, 90)]
STAGES = ["preprocess", "cudafe++", "cicc", "ptxas", "fatbinary", "host"]
SMALL = """
__global__ void scale(float *data) { data[threadIdx.x] *= 2.0f; }
int launch(float *data) { scale<<<1, 32>>>(data); return 1; }
"""


def clean_env(**extra):
    env = {k: v for k, v in os.environ.items() if not k.startswith(("RNVCC_", "NVCC_", "PWD"))}
    return env | {k: str(v) for k, v in extra.items()}


def run(command, check=True, **options):
    options.setdefault("env", clean_env())
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        errors="surrogateescape",
        **options,
    )
    assert "Sanitizer:" not in done.stderr and "runtime error:" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done


def nvcc_version():
    found = re.search(r"release (\d+)\.(\d+)", run([NVCC, "--version"]).stdout)
    return int(found[1]), int(found[2])


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def allow_interrupts():
    """A shell starts its background jobs, and so perhaps these tests, with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def files_in(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file()
    }


class Daemon:
    def __init__(self, command, log, **options):
        self.log = log
        options.setdefault("env", clean_env())
        with open(log, "a") as stream:
            self.process = subprocess.Popen(
                [str(word) for word in command], stdout=stream, stderr=stream, **options
            )

    def stop(self):
        """Also fails on a sanitizer's report, which gives another status."""
        if self.process.returncode is None:
            self.process.terminate()
            assert self.process.wait(60) == 0, self.log.read_text()[-4000:]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def events(self, name):
        lines = self.log.read_text().splitlines()
        entries = [json.loads(line) for line in lines if line.endswith("}")]
        return [entry for entry in entries if entry["event"] == name]


class Farm(contextlib.AbstractContextManager):
    def __init__(self, folder, *server_options):
        self.folder = Path(folder)
        self.data = self.folder / "server"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.server_options = server_options
        self.workers = []
        self.numbers = itertools.count()
        self.port = 0
        self.start_server()
        self.admin = self.token("admin")

    def start_server(self):
        url = self.data / "url"
        url.unlink(missing_ok=True)
        command = [BIN / "rnvcc-server", "--data", self.data, "--listen", f"127.0.0.1:{self.port}"]
        self.server = Daemon([*command, *self.server_options], self.folder / "server.log")
        wait_until(url.exists)
        self.url = url.read_text()
        self.port = int(self.url.rsplit(":", 1)[1])

    def token(self, role, *options, name=None):
        name = name or f"{role}-{next(self.numbers)}"
        command = [BIN / "rnvcc-server", "token", "create", "--data", self.data]
        return run([*command, "--role", role, "--name", name, *options]).stdout.strip()

    def status(self):
        env = clean_env(RNVCC_JOIN=self.admin, RNVCC_HOME=self.folder / "admin")
        return json.loads(run([BIN / "rnvcc", "status", "--json"], env=env).stdout)

    def busy(self):
        return sum(worker["busy"] for worker in self.status()["workers"])

    def add_worker(self, *options, slots=3, data=None, program=BIN / "rnvcc-worker", **popen):
        name = f"worker-{next(self.numbers)}"
        command = [program, "--data", data or self.folder / name, "--name", name]
        popen["env"] = popen.get("env", clean_env()) | {"RNVCC_JOIN": self.token("worker")}
        worker = Daemon(
            [*command, "--slots", slots, *options], self.folder / f"{name}.log", **popen
        )
        worker.data = data or self.folder / name
        self.workers.append(worker)

        def has_joined():
            assert worker.process.poll() is None, worker.log.read_text()
            return name in [entry["name"] for entry in self.status()["workers"]]

        wait_until(has_joined, 60)
        return worker

    def __exit__(self, *_):
        with contextlib.ExitStack() as stack:
            for daemon in [self.server, *self.workers]:
                stack.callback(daemon.stop)


class Client:
    """One user's machine: a home of its own and a folder to work in. Fallback is off."""

    def __init__(self, home, folder, join=None, **env):
        self.home, self.dir = Path(home), Path(folder)
        self.dir.mkdir(parents=True, exist_ok=True)
        self.env = clean_env(**{"RNVCC_HOME": home, "RNVCC_FALLBACK": "never"} | env)
        if join:
            self.env["RNVCC_JOIN"] = join

    def write(self, name, text):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def read(self, name):
        return (self.dir / name).read_bytes()

    def run(self, *command, env=None, **options):
        options.setdefault("cwd", self.dir)
        return run(command, env=self.env | {k: str(v) for k, v in (env or {}).items()}, **options)

    def rnvcc(self, *args, **options):
        return self.run(BIN / "rnvcc", *args, **options)

    def start(self, *args):
        command = [str(word) for word in (BIN / "rnvcc", *args)]
        return subprocess.Popen(
            command, cwd=self.dir, env=self.env, stderr=subprocess.PIPE, preexec_fn=allow_interrupts
        )

    def start_slow(self, fake_nvcc, farm, seconds):
        """Returns once a stage that takes that long is running."""
        self.write("unit.cu", SMALL)
        before = farm.status()["stages_run"]
        compile = self.start(fake_nvcc, "-cubin", "unit.cu", f"-Xptxas=sleep:{seconds}")
        wait_until(lambda: farm.status()["stages_run"] > before and farm.busy(), 60)
        return compile

    def stats(self):
        """The counts since the last look, without those that are 0."""
        stats = json.loads(self.rnvcc("stats", "--json").stdout)
        self.rnvcc("stats", "--zero")
        for kind in ("run", "reused"):
            stats[kind] = {name: counts[kind] for name, counts in stats["stages"].items()}
        for key in ("calls", "reasons", "verify", "run", "reused"):
            stats[key] = {name: count for name, count in stats[key].items() if count}
        return stats

    def last_call(self):
        return json.loads(self.rnvcc("explain", "--json", "--last", "1").stdout)[0]

    def _outcome(self, command, **options):
        """Runs the command, takes back what it wrote, and gives that too."""
        before = files_in(self.dir)
        done = self.run(*command, check=False, **options)
        done.files = {k: v for k, v in files_in(self.dir).items() if before.get(k) != v}
        for name in done.files:
            (self.dir / name).unlink()
        done.stderr = re.sub(r"Compile time = .*", "", done.stderr)
        return done

    def same_as_nvcc(self, *args, route="remote", reasons=(), **options):
        """Asserts nvcc's files, messages and status, and the route. Gives rnvcc's run."""
        self.rnvcc("stats", "--zero")
        ours = self._outcome([BIN / "rnvcc", *args], **options)
        ours.stats = self.stats()
        keep = [] if {"--keep", "-keep"} & set(args) else ["--keep"]
        theirs = self._outcome([NVCC, *args, *keep], **options)
        assert (ours.returncode, ours.stdout) == (theirs.returncode, theirs.stdout), ours.stderr
        assert ours.stderr == theirs.stderr
        different = [name for name in ours.files if ours.files[name] != theirs.files.get(name)]
        assert not different, (different, self.last_call())
        if not ours.returncode:
            expected = {n for n in theirs.files if not (keep and is_intermediate(n, ours.files))}
            assert set(ours.files) == expected
        if route:
            assert ours.stats["calls"] == {route: 1}, self.last_call()
            assert set(ours.stats["reasons"]) == set(reasons), self.last_call()
        return ours

    def down(self):
        self.rnvcc("down")


def is_intermediate(name, outputs):
    """Whether only --keep would leave the file. A call always leaves at least one."""
    kept = r"\.(ii|c|cpp|gpu|module_id|ptx|cubin|fatbin|ltoir|o|optixir)$"
    has_product = name.endswith(".ii") or any(not output.endswith(".d") for output in outputs)
    return name not in outputs and has_product and "/" not in name and re.search(kept, name)
