"""The compilers that the benchmark compares, each with its best settings."""

import os
import subprocess
import time
from dataclasses import dataclass

from harness import BIN, NVCC, Client, Daemon, clean_env, run, wait_until

CORES = sorted(os.sched_getaffinity(0))


def pinned(cores):
    return lambda: os.sched_setaffinity(0, cores)


def cpu_of(pid):
    """Seconds that a process and its finished children have used."""
    with open(f"/proc/{pid}/stat") as stat:
        fields = stat.read().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


@dataclass
class Timing:
    wall: float
    cpu: float


class Contender:
    def __init__(self, name, command, env=None, cores=CORES):
        self.name, self.command, self.cores = name, [str(word) for word in command], cores
        self.env = env or clean_env()

    def helper_pids(self):
        return []

    def time(self, *args, command=None):
        """Runs in the current folder."""
        argv = (command or self.command) + [str(word) for word in args]
        helpers = {pid: cpu_of(pid) for pid in self.helper_pids()}
        os.sched_setaffinity(0, self.cores)
        quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
        began = time.perf_counter()
        _, status, usage = os.wait4(os.posix_spawnp(argv[0], argv, self.env, file_actions=quiet), 0)
        wall = time.perf_counter() - began
        os.sched_setaffinity(0, CORES)
        assert status == 0, argv
        helped = sum(cpu_of(pid) - before for pid, before in helpers.items())
        return Timing(wall, usage.ru_utime + usage.ru_stime + helped)

    def close(self):
        pass


class Sccache(Contender):
    def __init__(self, folder):
        env = clean_env(
            SCCACHE_DIR=folder / "sccache", SCCACHE_SERVER_UDS=folder / "sccache.socket"
        )
        super().__init__("sccache", ["sccache", NVCC, "--threads", 8], env)
        start = env | {
            "SCCACHE_START_SERVER": "1",
            "SCCACHE_NO_DAEMON": "1",
            "SCCACHE_IDLE_TIMEOUT": "0",
        }
        self.server = Daemon(["sccache"], folder / "sccache.log", env=start)
        wait_until((folder / "sccache.socket").exists)

    def helper_pids(self):
        return [self.server.process.pid]

    def close(self):
        self.server.kill()


class Ccache(Contender):
    def __init__(self, folder):
        # Without this it would not trust the files that the benchmark has just written.
        sloppy = "include_file_mtime,include_file_ctime"
        env = clean_env(CCACHE_DIR=folder / "ccache", CCACHE_SLOPPINESS=sloppy, CCACHE_INODECACHE=1)
        super().__init__("ccache", ["ccache", NVCC, "--threads", 8], env)


class Rnvcc(Contender):
    def __init__(self, home, join, cores):
        self.client = Client(home, os.getcwd(), join)
        super().__init__("rnvcc", [BIN / "rnvcc"], self.client.env, cores)

    def helper_pids(self):
        found = run(["pgrep", "-f", "rnvcc-ctl agent"], check=False).stdout.split()
        return [int(pid) for pid in found if self.owns(pid)]

    def owns(self, pid):
        try:
            with open(f"/proc/{pid}/environ") as environment:
                return f"RNVCC_HOME={self.client.home}\0" in environment.read()
        except OSError:
            return False

    def start(self, *args):
        argv = self.command + [str(word) for word in args]
        return subprocess.Popen(argv, env=self.env, preexec_fn=pinned(self.cores))

    def close(self):
        self.client.down()
