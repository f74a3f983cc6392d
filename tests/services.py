"""Real Redis, Sentinel, S3 and load balancer processes on loopback."""

import contextlib
import itertools
import os
import shutil
import socket
import unittest
from pathlib import Path

from processes import Daemon, clean_env, run, wait_until

S3_KEYS = {"AWS_ACCESS_KEY_ID": "rnvcc-test", "AWS_SECRET_ACCESS_KEY": "not-a-real-secret"}
# Below the ports that the kernel hands out, so that one stays free while its service restarts.
ports = itertools.cycle(range(10000 + os.getpid() % 100 * 200, 10200 + os.getpid() % 100 * 200))


def free_port():
    for port in itertools.islice(ports, 200):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


def is_listening(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


def make_certificate(folder, name, ca=None, host="IP:127.0.0.1"):
    """Gives the paths of a certificate and its key. With no `ca` it is a CA's."""
    paths = Path(folder, f"{name}.crt"), Path(folder, f"{name}.key")
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-subj", f"/CN={name}", "-out", paths[0], "-keyout", paths[1]]
    if ca:
        command += ["-CA", ca[0], "-CAkey", ca[1], "-addext", f"subjectAltName={host}"]
        command += ["-addext", "basicConstraints=CA:FALSE"]
    run(command)
    return paths


class Service(contextlib.AbstractContextManager):
    """A subclass sets `command` and perhaps `env`."""

    env = None

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()

    def start(self):
        env = clean_env(**(self.env or {}))
        self.daemon = Daemon(self.command, self.folder / "log", env=env, cwd=self.folder)

        def is_up():
            assert self.daemon.process.poll() is None, self.daemon.log.read_text()[-2000:]
            return self.is_ready()

        wait_until(is_up, 120)

    def is_ready(self):
        return is_listening(self.port)

    def kill(self):
        self.daemon.kill()

    def __exit__(self, *_):
        self.kill()


class Redis(Service):
    """It saves nothing, so a restart loses all that it held."""

    def __init__(self, folder, *options, password=None, certificate=None, config=""):
        super().__init__(folder)
        self.password, self.uses_tls = password, bool(certificate)
        lines = ["bind 127.0.0.1", f"{'tls-' if certificate else ''}port {self.port}", config]
        if certificate:
            lines += ["port 0", "tls-auth-clients no", f"tls-cert-file {certificate[0]}"]
            lines += [f"tls-key-file {certificate[1]}"]
        if password:
            lines += [f'requirepass "{password}"', f'masterauth "{password}"']
        if "--sentinel" not in options:
            lines += ['save ""', "repl-diskless-sync-delay 0"]
        (self.folder / "conf").write_text("\n".join(lines) + "\n")
        program = os.environ.get("RNVCC_TEST_REDIS", "redis-server")
        self.command = [program, self.folder / "conf", *options]
        self.url = f"redis{'s' if certificate else ''}://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        (self.folder / "dump.rdb").unlink(missing_ok=True)
        super().start()

    def ask(self, *words):
        command = ["redis-cli", "-p", self.port, *["--tls", "--insecure"] * self.uses_tls, *words]
        env = clean_env(**({"REDISCLI_AUTH": self.password} if self.password else {}))
        return run(command, env=env, check=False, timeout=20).stdout.splitlines()


class Sentinels(contextlib.ExitStack):
    """A master, its replica, and three sentinels."""

    def __init__(self, folder, password=None):
        super().__init__()
        first = self.enter_context(Redis(folder / "first", password=password))
        follow = f"replicaof 127.0.0.1 {first.port}"
        second = self.enter_context(Redis(folder / "second", password=password, config=follow))
        self.nodes = [first, second]
        settings = [f"monitor farm 127.0.0.1 {first.port} 2", "down-after-milliseconds farm 1500"]
        settings += [
            "failover-timeout farm 3000",
            *[f'auth-pass farm "{password}"'] * bool(password),
        ]
        config = "\n".join(f"sentinel {setting}" for setting in settings)
        wait_until(self.has_replica)
        self.sentinels = [
            self.enter_context(Redis(folder / f"sentinel-{n}", "--sentinel", config=config))
            for n in range(3)
        ]
        hosts = ",".join(f"127.0.0.1:{sentinel.port}" for sentinel in self.sentinels)
        self.url = f"redis+sentinel://{hosts}/farm"
        self.wait_until_settled()

    def master(self):
        port = int(self.sentinels[-1].ask("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "farm")[1])
        return next(node for node in self.nodes if node.port == port)

    def replica(self):
        master = self.master()
        return next(node for node in self.nodes if node is not master)

    def has_replica(self):
        return any("master_link_status:up" in node.ask("INFO") for node in self.nodes)

    def wait_until_settled(self):
        def knows_all(sentinel):
            facts = sentinel.ask("SENTINEL", "MASTER", "farm")
            facts = dict(zip(facts[::2], facts[1::2]))
            replicas = sentinel.ask("SENTINEL", "REPLICAS", "farm")
            known = facts["flags"], facts["num-other-sentinels"]
            return known == ("master", "2") and "slave" in replicas

        wait_until(lambda: self.has_replica() and all(map(knows_all, self.sentinels)), 90)

    def fail_over(self):
        """Kills the master, and brings it back as the replica of the one that takes over."""
        old = self.master()
        old.kill()
        wait_until(lambda: self.master() is not old, 90)
        with open(old.folder / "conf", "a") as config:
            config.write(f"\nreplicaof 127.0.0.1 {self.master().port}\n")
        old.start()
        self.wait_until_settled()


class S3(Service):
    def __init__(self, folder):
        if not shutil.which("minio"):
            raise unittest.SkipTest("minio is not installed")
        super().__init__(folder)
        self.url = f"http://127.0.0.1:{self.port}"
        self.client_env = S3_KEYS | {"AWS_ENDPOINT_URL": self.url, "no_proxy": "127.0.0.1"}
        self.env = {
            "MINIO_ROOT_USER": S3_KEYS["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": S3_KEYS["AWS_SECRET_ACCESS_KEY"],
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "HOME": self.folder,
        }
        self.command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{self.port}", "data"]
        self.start()

    def ask(self, method, path, *options):
        keys = ":".join(S3_KEYS.values())
        command = ["curl", "-sf", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3"]
        command += ["-u", keys, "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", *options]
        return run([*command, "-X", method, f"{self.url}/{path}"], check=False)

    def is_ready(self):
        self.ask("PUT", "farm")
        return not self.ask("GET", "farm?max-keys=1").returncode

    def objects(self, prefix=""):
        """Read from its folder, in which each object is a folder."""
        root = self.folder / "data"
        found = (root / "farm" / prefix).glob("v1/*/*")
        return sorted(str(path.relative_to(root)) for path in found)


class Balancer(Service):
    """Passes TCP through to each healthy server in turn."""

    def __init__(self, folder):
        super().__init__(folder)
        self.url = f"https://127.0.0.1:{self.port}"

    def balance(self, ports):
        lines = ["defaults", "mode tcp", "timeout connect 2s", "timeout client 1m"]
        lines += ["timeout server 1m", "retries 3", "option redispatch 1", "listen farm"]
        lines += [
            f"bind 127.0.0.1:{self.port}",
            "balance roundrobin",
            "option httpchk GET /healthz",
        ]
        check = "check check-ssl verify none inter 1s fall 2 rise 1"
        lines += [f"server s{port} 127.0.0.1:{port} {check}" for port in ports]
        (self.folder / "conf").write_text("\n".join(lines) + "\n")
        self.command = ["/usr/sbin/haproxy", "-db", "-f", "conf"]
        self.start()
