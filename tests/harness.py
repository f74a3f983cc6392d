"""Real farms and clients for tests and benchmarks. Plain nvcc is the oracle."""

import atexit
import contextlib
import functools
import http.client
import itertools
import json
import os
import re
import secrets
import shutil
import signal
import ssl
import subprocess
import tempfile
from pathlib import Path

from processes import Daemon, clean_env, run, wait_until
from services import S3, Redis, free_port

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(os.environ.get("RNVCC_BIN", ROOT / "build" / "bin")).resolve()
KERNELS = ROOT / "kernels"
NVCC = shutil.which("nvcc")
HAS_GPU = bool(shutil.which("nvidia-smi"))
LONG = bool(os.environ.get("RNVCC_TEST_LONG"))
SHARED = os.environ.get("RNVCC_TEST_BACKEND") == "shared"
THREE_ARCHS = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in (80, 89, 90)]
STAGES = ["preprocess", "cudafe++", "cicc", "ptxas", "fatbinary", "host"]
SMALL = """
__global__ void scale(float *data) { data[threadIdx.x] *= 2.0f; }
int launch(float *data) { scale<<<1, 32>>>(data); return 1; }
"""


def nvcc_version():
    found = re.search(r"release (\d+)\.(\d+)", run([NVCC, "--version"]).stdout)
    return int(found[1]), int(found[2])


def allow_interrupts():
    """A shell starts its background jobs, and so perhaps these tests, with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def files_in(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file()
    }


def join_at(join, url):
    tag, _, *rest = join.split(",")
    return ",".join([tag, url, *rest])


@functools.cache
def common_s3():
    """Slow to start, so this process's farms share one, each under a prefix."""
    folder = tempfile.mkdtemp(prefix="rnvcc-s3-")
    atexit.register(shutil.rmtree, folder)
    s3 = S3(folder)
    atexit.register(s3.kill)
    return s3


class Server:
    def __init__(self, folder, name, options, env):
        self.data, self.log = folder / name, folder / f"{name}.log"
        self.options, self.env, self.port = options, env, free_port()
        self.url = f"https://127.0.0.1:{self.port}"

    def start(self, *launcher):
        command = [BIN / "rnvcc-server", "--data", self.data, "--listen", f"127.0.0.1:{self.port}"]
        self.log.touch()
        starts = self.log.read_text().count('"listening"')
        self.daemon = Daemon(
            [*launcher, *command, *self.options], self.log, env=clean_env(**self.env)
        )

        def is_up():
            assert self.daemon.process.poll() is None, self.log.read_text()
            return self.log.read_text().count('"listening"') > starts

        wait_until(is_up, 60)
        return self

    def connect(self, ca=None):
        trust = ssl.create_default_context(cafile=ca or self.data / "ca.pem")
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=trust, timeout=300)

    def tokens(self, action, *options, check=True):
        command = [BIN / "rnvcc-server", "token", action, "--data", self.data, *options]
        return run(command, check=check, env=clean_env(**self.env))


class Farm(contextlib.AbstractContextManager):
    """With `shared`, or RNVCC_TEST_BACKEND=shared, it has a Redis, a bucket and a second server,
    which is the one that the workers use. `queue` and `s3` stand in for those that it would start.
    """

    def __init__(self, folder, *server_options, shared=SHARED, queue=None, s3=None, env=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.services = contextlib.ExitStack()
        self.workers, self.servers = [], []
        self.numbers = itertools.count()
        self.options, self.env = list(server_options), env or {}
        self.shared = shared or bool(queue)
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            if self.shared:
                self.queue = queue or self.services.enter_context(Redis(self.folder / "redis"))
                self.s3, self.prefix = s3 or common_s3(), secrets.token_hex(8)
                self.options += ["--queue", self.queue.url, "--store", f"s3://farm/{self.prefix}"]
                self.env = self.s3.client_env | self.env
            first = self.add_server()
            self.data, self.url, self.port = first.data, first.url, first.port
            if self.shared:
                self.add_server()
            self.admin = self.token("admin")
            on_failure.pop_all()

    @property
    def server(self):
        return self.servers[0].daemon

    def add_server(self):
        name = f"server-{len(self.servers)}" if self.servers else "server"
        self.servers.append(Server(self.folder, name, self.options, self.env).start())
        return self.servers[-1]

    def start_server(self):
        self.servers[0].start()

    def token(self, role, *options, name=None):
        name = name or f"{role}-{next(self.numbers)}"
        server = self.servers[-1 if role == "worker" else 0]
        return server.tokens("create", "--role", role, "--name", name, *options).stdout.strip()

    def connect(self, ca=None):
        return self.servers[0].connect(ca)

    def status(self):
        env = clean_env(RNVCC_JOIN=self.admin, RNVCC_HOME=self.folder / "admin")
        return json.loads(run([BIN / "rnvcc", "status", "--json"], env=env).stdout)

    def busy(self):
        return sum(worker["busy"] for worker in self.status()["workers"])

    def add_worker(
        self,
        *options,
        slots=3,
        data=None,
        program=BIN / "rnvcc-worker",
        launcher=(),
        url=None,
        **popen,
    ):
        name = f"worker-{next(self.numbers)}"
        command = [*launcher, program, "--data", data or self.folder / name, "--name", name]
        join = self.token("worker", *["--url", url] * bool(url), name=name)
        popen["env"] = popen.get("env", clean_env()) | {"RNVCC_JOIN": join}
        worker = Daemon(
            [*command, "--slots", slots, *options], self.folder / f"{name}.log", **popen
        )
        worker.name, worker.data = name, data or self.folder / name
        self.workers.append(worker)

        def has_joined():
            assert worker.process.poll() is None, worker.log.read_text()
            return name in [entry["name"] for entry in self.status()["workers"]]

        wait_until(has_joined, 60)
        return worker

    def __exit__(self, *_):
        with contextlib.ExitStack() as stack:
            stack.push(self.services)
            for daemon in [*(server.daemon for server in self.servers), *self.workers]:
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
