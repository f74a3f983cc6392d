"""rnvcc is installed in fresh Debian roots, in each way that the manual gives, and used there."""

import contextlib
import functools
import json
import os
import shlex
import shutil

import pytest

from deployment import DEPLOY, docker_stages, entrypoint, tool
from guest import Guest
from harness import ROOT, SMALL, run, wait_until
from roots import Root
from services import free_port

pytestmark = [
    pytest.mark.long,
    pytest.mark.timeout(3600),
    pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a root file system"),
]
SUITES = ["bookworm", "trixie"]
TOKEN = "rnvcc-server token create --data /var/lib/rnvcc-server --name test --role"
UNPACK = "mkdir '/opt/any where'; tar -xf /packages/*.tar.gz -C '/opt/any where' --strip 1"


@pytest.fixture(scope="module")
def minimal_root(tmp_path_factory):
    tool("debootstrap")
    folder = tmp_path_factory.mktemp("minimal")
    yield functools.cache(lambda suite: Root.bootstrap(folder / suite, suite))
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def builder(minimal_root, tmp_path_factory):
    """The Dockerfile's first stage, with the tarball beside its packages."""
    root = minimal_root("bookworm").copy(tmp_path_factory.mktemp("builder") / "root")
    root.follow(docker_stages()["build"])
    root.install("patchelf")
    root.run("cpack -G TGZ -B /packages", folder="/src/build")
    yield root
    shutil.rmtree(root.path)


@pytest.fixture
def new_root(minimal_root, tmp_path):
    roots = []

    def make(suite="bookworm", packages_from=None):
        roots.append(minimal_root(suite).copy(tmp_path / f"root-{len(roots)}"))
        if packages_from:
            roots[-1].lend(packages_from.file("/packages"), "/packages")
        return roots[-1]

    yield make
    for root in roots:
        shutil.rmtree(root.path)


@pytest.fixture
def start(tmp_path, new_root):
    """Starts a daemon in a root, and waits for the event that shows that it is up."""
    with contextlib.ExitStack() as stack:

        def until(event, root, script, user="root"):
            daemon = root.start(script, tmp_path / f"{event}.log", user)
            stack.callback(daemon.kill)
            wait_until(lambda: daemon.process.poll() is not None or daemon.events(event), 120)
            assert daemon.process.poll() is None, daemon.log.read_text()
            return daemon

        yield until


def start_farm(start, server, worker, users=("root", "root")):
    """Gives a client's join string."""
    command = "rnvcc-server --data /var/lib/rnvcc-server --listen 127.0.0.1:0"
    start("listening", server, command, users[0])
    worker.env["RNVCC_JOIN"] = server.run(f"{TOKEN} worker", users[0])
    start(
        "started",
        worker,
        "rnvcc-worker --data /var/lib/rnvcc-worker --sandbox bubblewrap",
        users[1],
    )
    return server.run(f"{TOKEN} client", users[0])


def compiles_through_a_farm(root, join):
    root.file("/root/unit.cu").write_text(SMALL)
    root.env |= {"RNVCC_FALLBACK": "never", "RNVCC_JOIN": join}
    script = """rnvcc -c unit.cu; mv unit.o ours.o; nvcc --keep -c unit.cu; cmp ours.o unit.o
        rnvcc stats --json"""
    stats = json.loads(root.run(script, folder="/root"))
    assert stats["calls"]["remote"] == 1 and not any(stats["reasons"].values()), stats


def smoke_test_passes(run_rnvcc):
    """The stand-in for the driver knows the kernels of tests/kernels/faulty.cu."""
    [test] = json.loads(run_rnvcc("smoke", "faulty.cu", "--json"))["tests"]
    assert test["passed"], test


def add_smoke_test(folder):
    shutil.copy(ROOT / "tests/kernels/faulty.cu", folder)
    lines = ["smoke: right", "block 64", "arg out i32[64] output", "expect out sequence 0 1"]
    (folder / "faulty.smoke").write_text("\n".join(lines))


def add_driver(root, fake_driver):
    shutil.copy(fake_driver / "libcuda.so.1", root.file("/usr/lib"))


@pytest.mark.parametrize("suite", SUITES)
def test_the_packages_install_apart_and_make_a_farm(new_root, builder, start, suite):
    # The server's package needs the hiredis of the release that built it.
    client, server, worker = (new_root(each, builder) for each in (suite, "bookworm", suite))
    client.install("/packages/rnvcc-client_*", "g++")
    server.install("/packages/rnvcc-server_*")
    worker.install("/packages/rnvcc-worker_* /packages/rnvcc-client_*")
    assert not client.has("libmicrohttpd12*") and not client.has("bubblewrap")
    assert not worker.has("libmicrohttpd12*") and not worker.has("gcc")
    for root, name in (server, "server"), (worker, "worker"):
        assert root.file(f"/etc/rnvcc/{name}.env").stat().st_mode & 0o777 == 0o600
        assert root.file(
            f"/etc/systemd/system/multi-user.target.wants/rnvcc-{name}.service"
        ).is_symlink()
        root.run(f"install -d -o rnvcc-{name} /var/lib/rnvcc-{name}")

    client.lend_toolkit()
    join = start_farm(start, server, worker, ("rnvcc-server", "rnvcc-worker"))
    compiles_through_a_farm(client, join)


@pytest.mark.parametrize("suite", SUITES)
def test_the_tarball_brings_what_it_needs(new_root, builder, start, fake_driver, suite):
    client, farm = new_root(suite, builder), new_root(suite, builder)
    client.install("g++")
    client.lend_toolkit()
    add_driver(farm, fake_driver)
    for root in client, farm:
        assert not any(map(root.has, ["libcurl4*", "libmicrohttpd12*", "bubblewrap"]))
        root.run(UNPACK)
        root.env["PATH"] += ":/opt/any where/bin"
    unpacked = farm.file("/opt/any where")
    assert not [path for path in unpacked.rglob("*") if path.name.startswith(("libcuda", "libnv"))]
    for package in "bubblewrap", "libcurl4", "libgnutls30", "libiberty-dev":
        assert (unpacked / f"share/doc/rnvcc/notices/{package}.copyright").stat().st_size

    compiles_through_a_farm(client, start_farm(start, farm, farm))
    add_smoke_test(client.file("/root"))
    smoke_test_passes(lambda *args: client.run(shlex.join(["rnvcc", *args]), folder="/root"))


def test_the_tarball_serves_the_http_api(new_root, builder, start):
    root = new_root(packages_from=builder)
    root.install("g++")
    root.lend_toolkit()
    root.run(UNPACK)
    root.env["PATH"] += ":/opt/any where/bin"
    _, url, _, secret = start_farm(start, root, root).strip().split(",")
    curl = ["curl", "-sSk", "--noproxy", "*", "-H", "@-", f"{url}/v1/compiles"]
    form = ["--form-string", f"source={SMALL}", "-F", "output=ptx"]

    def compiled():
        reply = json.loads(run([*curl, *form], input=f"Authorization: Bearer {secret}").stdout)
        return reply.get("outputs")

    assert ".entry _Z5scalePf" in wait_until(compiled, 60)["ptx"]["text"]


def test_the_client_alone_installs_from_a_git_url(new_root, team_token):
    root = new_root()
    root.install("git g++ make cmake pkg-config libcurl4-openssl-dev libzstd-dev libssl-dev")
    root.install("libjansson-dev libinih-dev libxxhash-dev libelf-dev libiberty-dev liblz4-dev")
    run(["git", "clone", "--bare", "--no-hardlinks", ROOT, root.file("/srv/rnvcc.git")])
    root.run(
        """git clone file:///srv/rnvcc.git /tmp/source
        cmake -S /tmp/source -B /tmp/build -DRNVCC_FARM=OFF
        cmake --build /tmp/build --parallel "$(nproc)"
        cmake --install /tmp/build
        rm -r /tmp/source /tmp/build /srv/rnvcc.git"""
    )
    assert sorted(os.listdir(root.file("/usr/local/bin"))) == ["rnvcc", "rnvcc-ctl"]
    root.lend_toolkit()
    compiles_through_a_farm(root, team_token())


def test_quickstart_needs_neither_nvcc_nor_a_compiler(new_root):
    root = new_root()
    root.add_sources("/root/rnvcc")
    assert not root.run("command -v nvcc cc c++ python3", check=False)
    assert "kernels/vector_add.cu: remote" in root.run("/root/rnvcc/deploy/quickstart")


def test_the_steps_of_the_dockerfile_make_a_farm(new_root, builder, start):
    client, server, worker = (new_root() for _ in range(3))
    for root, target in (client, "client"), (server, "server"), (worker, "worker"):
        root.follow(docker_stages()[target], builder)
    address = f"127.0.0.1:{free_port()}"
    serve = shlex.join(entrypoint("server")).replace("0.0.0.0:7433", address)
    start("listening", server, serve, "10001")
    worker.env["RNVCC_JOIN"] = server.run(f"{TOKEN} worker", "10001")
    # As under Docker: no user namespaces, and only the volume and /tmp can be written.
    confined = """bwrap --unshare-user --disable-userns --ro-bind / / --dev /dev --tmpfs /tmp \
        --bind /proc /proc --bind /var/lib/rnvcc-worker /var/lib/rnvcc-worker """
    daemon = start("started", worker, confined + shlex.join(entrypoint("worker")), "10001")
    assert daemon.events("sandbox")[0]["kind"] == "landlock"
    client.lend_toolkit()
    compiles_through_a_farm(client, server.run(f"{TOKEN} client", "10001"))


def joined_client(guest, new_client):
    """Returns once the worker is in the farm, with its GPUs."""
    join = guest.run(f"runuser -u rnvcc-server -- {TOKEN} client --url {guest.url}")
    client = new_client(join)

    def workers():
        status = client.rnvcc("status", "--json", check=False).stdout
        return json.loads(status)["workers"] if status else []

    [worker] = wait_until(workers, 300)
    assert len(worker["gpus"]) == 2
    assert '"kind":"bubblewrap"' in guest.run("journalctl -u rnvcc-worker")
    return client


def serves_and_drains(guest, client, fake_nvcc):
    client.write("unit.cu", SMALL)
    client.same_as_nvcc("-c", "unit.cu")
    add_smoke_test(client.dir)
    smoke_test_passes(lambda *args: client.rnvcc(*args).stdout)

    slow = client.start(fake_nvcc, "-cubin", "unit.cu", "-Xptxas=sleep:15")
    wait_until(lambda: guest.run("pgrep -u rnvcc-worker -x ptxas || true"), 300)
    guest.run("systemctl stop rnvcc-worker")
    assert slow.wait(60) == 0, slow.stderr.read()
    assert guest.run("systemctl show -P Result rnvcc-worker") == "success\n"


LISTEN = "echo OPTIONS=--listen 0.0.0.0:7433 >>/etc/rnvcc/server.env"


def test_the_packages_run_under_systemd(new_root, builder, new_client, fake_nvcc, fake_driver):
    root = new_root(packages_from=builder)
    root.install("systemd-sysv")
    root.install("--download-only /packages/*.deb")
    root.run("cp /packages/*.deb /root")
    add_driver(root, fake_driver)
    with Guest(root) as guest:
        guest.run(
            f"""apt-get install -y --no-install-recommends /root/rnvcc-*.deb
            {LISTEN}; systemctl restart rnvcc-server
            (umask 077; runuser -u rnvcc-server -- {TOKEN} worker --url https://localhost:7433 \
                >/etc/rnvcc/worker.join)
            systemctl start rnvcc-worker"""
        )
        serves_and_drains(guest, joined_client(guest, new_client), fake_nvcc)
        guest.run("dpkg --purge rnvcc-client rnvcc-server rnvcc-worker")
        assert not guest.run("pgrep rnvcc; find /etc /usr /var/lib -name 'rnvcc*'", check=False)


def test_cloud_init_joins_a_machine(new_root, builder, new_client, fake_driver):
    root = new_root("trixie", builder)
    root.install("systemd-sysv cloud-init e2fsprogs iproute2 sudo apparmor curl")
    add_driver(root, fake_driver)
    root.run(
        f"""{UNPACK}; cp /packages/*.tar.gz /srv/rnvcc.tar.gz; cd '/opt/any where'
        ln -s "$PWD/bin/rnvcc-server" /usr/bin; cp lib/systemd/system/*server* /etc/systemd/system
        systemd-sysusers "$PWD/lib/sysusers.d/rnvcc-server.conf"; systemctl enable rnvcc-server
        mkdir /etc/rnvcc; {LISTEN}
        install -d -o rnvcc-server /var/lib/rnvcc-server
        mkdir -p /var/lib/cloud/seed/nocloud
        echo 'instance-id: spot' >/var/lib/cloud/seed/nocloud/meta-data
        printf '%s\\n' 'datasource_list: [ NoCloud ]' 'network: {{config: disabled}}' \
            >/etc/cloud/cloud.cfg.d/99-seed.cfg"""
    )
    join = root.run(f"{TOKEN} worker --url https://localhost:7433", "rnvcc-server").strip()
    snippet = (DEPLOY / "cloud-init.yaml").read_text().replace("JOIN_STRING", join)
    snippet = snippet.replace("TARBALL_URL", "file:///srv/rnvcc.tar.gz")
    root.file("/var/lib/cloud/seed/nocloud/user-data").write_text(snippet)
    with Guest(root) as guest:
        guest.run("cloud-init status --wait --long; cloud-init schema --system")
        wait_until(lambda: guest.run("pgrep -x rnvcc-worker || true"), 120)
        assert "rnvcc-worker" in guest.run("cat /proc/$(pgrep -ox rnvcc-worker)/attr/current")
        joined_client(guest, new_client)
