"""Boots a root file system in QEMU, for tests that need a real systemd."""

import contextlib

from deployment import tool
from harness import Daemon, run, wait_until
from services import free_port

NETWORK = "[Match]\nType=ether\n[Network]\nDHCP=ipv4\n"


class Guest(contextlib.AbstractContextManager):
    """It reaches nothing. Its SSH and its port 7433, as `url`, are reached from loopback."""

    def __init__(self, root):
        qemu, ssh = tool("qemu-system-x86_64"), tool("ssh")
        key, self.disk = root.path.with_suffix(".key"), root.path.with_suffix(".disk")
        run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key])
        root.install("linux-image-cloud-amd64 systemd-sysv udev dbus openssh-server procps")
        root.run("systemctl enable systemd-networkd; mkdir -p /root/.ssh")
        root.file("/root/.ssh/authorized_keys").write_text(key.with_suffix(".key.pub").read_text())
        root.file("/etc/systemd/network/guest.network").write_text(NETWORK)
        run(["mke2fs", "-q", "-t", "ext4", "-d", root.path, self.disk, "4G"])

        shell, farm = free_port(), free_port()
        self.url = f"https://127.0.0.1:{farm}"
        self.ssh = [ssh, "-F", "none", "-i", key, "-p", shell, "-o", "StrictHostKeyChecking=no"]
        self.ssh += ["-o", "UserKnownHostsFile=/dev/null", "-o", "ConnectTimeout=30"]
        forwards = f"hostfwd=tcp:127.0.0.1:{shell}-:22,hostfwd=tcp:127.0.0.1:{farm}-:7433"
        log = root.path.with_suffix(".log")
        options = {
            "-accel": "tcg",
            "-cpu": "Nehalem",
            "-m": "3G",
            "-display": "none",
            "-serial": f"file:{root.path.with_suffix('.console')}",
            "-kernel": next(root.file("/boot").glob("vmlinuz-*")),
            "-initrd": next(root.file("/boot").glob("initrd.img-*")),
            "-append": "root=/dev/vda rw console=ttyS0",
            "-drive": f"file={self.disk},format=raw,if=virtio,cache=unsafe",
            "-nic": f"user,model=virtio-net-pci,restrict=on,{forwards}",
        }
        self.machine = Daemon([qemu, *(word for pair in options.items() for word in pair)], log)

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.push(self)
            wait_until(self._is_up, 600)
            stack.pop_all()
        return self

    def _is_up(self):
        assert self.machine.process.poll() is None, self.machine.log.read_text()
        return self.run("echo up", check=False)

    def run(self, script, check=True):
        shell = "bash -e" if check else "bash"
        return run(
            [*self.ssh, "root@127.0.0.1", shell], input=f"{{ {script}\n}}", check=check
        ).stdout

    def __exit__(self, *_):
        self.machine.kill()
        self.disk.unlink()
