"""A farm of several servers, and the ways in which it can be harmed. Each fault heals itself."""

import contextlib
import errno
import os
import signal
import socket
import struct
import threading
import time
from pathlib import Path

from harness import Farm
from services import S3, Balancer, Sentinels


class Cutter(contextlib.AbstractContextManager):
    """A relay that can reset a connection in the middle of a transfer."""

    def __init__(self, target):
        self.target, self.cuts_wanted = target, 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"https://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while near := self.listener.accept()[0]:
                threading.Thread(target=self.serve, args=[near], daemon=True).start()

    def serve(self, near):
        with near, socket.create_connection(("127.0.0.1", self.target)) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=self.relay, args=[far, near], daemon=True)
            back.start()
            self.relay(near, far)
            back.join()

    def relay(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if self.cuts_wanted > 0 and len(data) > 1500:
                    self.cuts_wanted -= 1
                    sink.sendall(data[: len(data) // 2])
                    sink.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    break
                sink.sendall(data)
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


def on_small_disk(folder, size):
    """A launcher that gives a program a file system of its own at that folder."""
    folder.mkdir(parents=True, exist_ok=True)
    script = f'mount -t tmpfs -o size={size} none "$0" && exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder]


def as_seen_by(daemon, path):
    return Path(f"/proc/{daemon.process.pid}/root{path}")


@contextlib.contextmanager
def paused(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


class TroubledFarm(contextlib.ExitStack):
    def __init__(self, folder, random):
        super().__init__()
        self.random = random
        with contextlib.ExitStack() as stack:
            self.queue = stack.enter_context(Sentinels(folder / "redis"))
            self.s3 = stack.enter_context(S3(folder / "s3"))
            self.farm = stack.enter_context(Farm(folder, queue=self.queue, s3=self.s3))
            self.restart(self.farm.servers[1], "stop")
            balancer = stack.enter_context(Balancer(folder / "balancer"))
            balancer.balance([server.port for server in self.farm.servers])
            self.cutter = stack.enter_context(Cutter(balancer.port))
            self.workers = [self.new_worker() for _ in range(2)]
            stack.callback(lambda: [worker.stop() for worker in self.workers])
            self.push(stack.pop_all())

    def join(self, role, *options):
        return self.farm.token(role, *options, "--url", self.cutter.url)

    def new_worker(self):
        data = self.farm.folder / f"disk-{next(self.farm.numbers)}"
        launcher = on_small_disk(data, "1g")
        return self.farm.add_worker(slots=2, data=data, launcher=launcher, url=self.cutter.url)

    def restart(self, server, how):
        getattr(server.daemon, how)()
        self.wait(0, 1)
        server.start(*on_small_disk(server.data / "cache", "1g"))

    def replace_worker(self, how):
        """The new one comes first, since a farm with no worker at all may refuse a build."""
        self.workers.append(self.new_worker())
        getattr(self.workers.pop(self.random.randrange(2)), how)()

    def wait(self, least, most):
        time.sleep(self.random.uniform(least, most))

    def kill_a_worker(self):
        self.replace_worker("kill")

    def drain_a_worker(self):
        self.replace_worker("stop")

    def pause_a_worker(self):
        """Sometimes for so long that its answers come late."""
        with paused(self.random.choice(self.workers)):
            time.sleep(self.random.choice([1, 3, 12]))

    def kill_a_server(self):
        self.restart(self.random.choice(self.farm.servers), "kill")

    def drain_a_server(self):
        self.restart(self.random.choice(self.farm.servers), "stop")

    def pause_a_server(self):
        with paused(self.random.choice(self.farm.servers).daemon):
            time.sleep(self.random.choice([1, 3, 12]))

    def restart_redis(self):
        """It comes back empty, and so empties its replica."""
        master = self.queue.master()
        master.kill()
        master.start()
        self.queue.wait_until_settled()

    def fail_over(self):
        self.queue.fail_over()

    def make_s3_fail(self):
        if self.random.random() < 0.5:
            with paused(self.s3.daemon):
                self.wait(1, 6)
        else:
            self.s3.kill()
            self.wait(0, 2)
            self.s3.start()

    def cut_connections(self):
        self.cutter.cuts_wanted = 3
        self.wait(1, 3)
        self.cutter.cuts_wanted = 0

    def corrupt_blobs(self):
        """The newest, which a build is using: in S3, and in every cache."""
        root = self.s3.folder / "data"
        stored = self.s3.objects(self.farm.prefix)
        for path in sorted(stored, key=lambda path: -(root / path).stat().st_mtime)[:4]:
            self.s3.ask("PUT", path, "--data-binary", "junk")
            holders = [(server.daemon, server.data) for server in self.farm.servers]
            for daemon, data in holders + [(worker, worker.data) for worker in self.workers]:
                name = Path(path).name
                for blob in as_seen_by(daemon, data).glob(f"cache/v1/*/blobs/{name[:2]}/{name}"):
                    with contextlib.suppress(OSError):
                        junk = blob.with_suffix(".junk")
                        junk.write_bytes(b"junk" + blob.read_bytes()[4:])
                        junk.replace(blob)

    def fill_a_disk(self):
        server, worker = self.farm.servers[1], self.random.choice(self.workers)
        daemon, disk = self.random.choice(
            [(server.daemon, server.data / "cache"), (worker, worker.data)]
        )
        filler = as_seen_by(daemon, disk / "filler")
        with open(filler, "wb") as file:
            for _ in range(10):
                space = os.fstatvfs(file.fileno())
                try:
                    size = space.f_bavail * space.f_frsize + file.seek(0, os.SEEK_END)
                    os.posix_fallocate(file.fileno(), 0, size)
                except OSError as error:
                    assert error.errno == errno.ENOSPC
                self.wait(0.1, 0.4)
        filler.unlink()

    FAULTS = (
        kill_a_worker,
        drain_a_worker,
        pause_a_worker,
        kill_a_server,
        drain_a_server,
        pause_a_server,
        restart_redis,
        fail_over,
        make_s3_fail,
        cut_connections,
        corrupt_blobs,
        fill_a_disk,
    )
