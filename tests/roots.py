"""Minimal Debian root file systems, to install rnvcc in. They need root and Debian's mirrors."""

import re
import shutil
from pathlib import Path

from harness import NVCC, ROOT, Daemon, run

# What a root needs to reach the package mirrors as this machine does.
NETWORK_SETTINGS = ["/etc/resolv.conf", "/etc/hosts", "/etc/pip.conf"]
OWN_CAS = "/usr/local/share/ca-certificates"
ENVIRONMENT = {
    "HOME": "/root",
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
    "DEBIAN_FRONTEND": "noninteractive",
}


def toolkit():
    plan = run([NVCC, "--dryrun", "-E", "-x", "cu", "/dev/null"]).stderr
    return Path(re.search(r"^#\$ TOP=(.*)", plan, re.M)[1]).resolve()


class Root:
    def __init__(self, path):
        self.path = Path(path)
        self.mounts = []
        self.env = dict(ENVIRONMENT)

    @classmethod
    def bootstrap(cls, path, suite):
        root = cls(path)
        run(["debootstrap", "--variant=minbase", suite, path])
        for name in filter(lambda name: Path(name).exists(), NETWORK_SETTINGS):
            shutil.copy(name, root.file(name))
        if Path(OWN_CAS).exists():
            shutil.copytree(OWN_CAS, root.file(OWN_CAS))
        return root

    def copy(self, path):
        run(["cp", "-a", self.path, path])
        return Root(path)

    def file(self, name):
        return self.path / name.lstrip("/")

    def lend(self, source, name):
        self.mounts += ["--ro-bind", source, name]

    def lend_toolkit(self):
        self.lend(toolkit(), "/opt/cuda")
        self.env["PATH"] += ":/opt/cuda/bin"

    def add_sources(self, name):
        """The files of this checkout that git would take, as they are now."""
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for source in run(listing, cwd=ROOT).stdout.split("\0")[:-1]:
            (self.file(name) / source).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / source, self.file(name) / source)

    def command(self, script, user="root", folder="/"):
        """Whatever the script starts ends with it."""
        own = ["--bind", self.path, "/", "--dev", "/dev", "--proc", "/proc", *self.mounts]
        box = ["bwrap", "--cap-add", "ALL", "--unshare-pid", "--die-with-parent", *own]
        drop = ["setpriv", "--reuid", user, "--regid", user, "--clear-groups", "--inh-caps=-all"]
        shell = ["bash", "-eo", "pipefail", "-c", script]
        # bubblewrap covers parts of its /proc, and a sandbox inside could then mount no other.
        box += ["--chdir", folder, "unshare", "--mount-proc"]
        return [*box, *([] if user == "root" else drop), *shell]

    def run(self, script, user="root", folder="/", **options):
        return run(self.command(script, user, folder), env=self.env, **options).stdout

    def start(self, script, log, user="root"):
        return Daemon(self.command(script, user), log, env=self.env)

    def install(self, *packages):
        self.run(f"apt-get update; apt-get install -y --no-install-recommends {' '.join(packages)}")

    def has(self, package):
        return bool(self.run(f"dpkg-query -W -f '${{Version}}' '{package}'", check=False))

    def follow(self, stage, sources=None):
        """Carries out a stage of the Dockerfile. `sources` is the root of the stage it mounts."""
        folder = "/"
        for word, rest in stage:
            if word == "WORKDIR":
                folder = rest
                self.file(folder).mkdir(exist_ok=True)
            elif word == "COPY":
                self.add_sources(folder)
            elif word == "ENV":
                self.env.update([rest.split("=", 1)])
            elif word == "RUN":
                if mount := re.match(r"--mount=from=build,source=(\S+),target=(\S+)", rest):
                    self.lend(sources.file(mount[1]), mount[2])
                self.run(rest[mount.end() :] if mount else rest, folder=folder)
                self.mounts.clear()
