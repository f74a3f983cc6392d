"""The files in deploy/ pass their own checkers, and the real programs work as they start them."""

import http.client
import json
import re
import shutil
import ssl
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import yaml

from deployment import (
    CHART,
    DEPLOY,
    Machine,
    assignments,
    entrypoint,
    helm,
    render_chart,
    tool,
)
from harness import BIN, NVCC, SMALL, run, wait_until
from services import S3, S3_KEYS, Redis

TOKEN = ["rnvcc-server", "token", "create", "--data", "/var/lib/rnvcc-server"]
SCALING = {
    "worker": {"autoscaling": {"enabled": True}},
    "pools": {"gpu": {"enabled": True}},
    "metrics": {"enabled": True},
}


@pytest.fixture
def machine(tmp_path):
    with Machine(tmp_path / "machine") as made:
        yield made


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A root with the build installed in its /usr/local."""
    root = tmp_path_factory.mktemp("root")
    (root / "etc").mkdir()
    run(["cmake", "--install", BIN.parent, "--prefix", root / "usr/local"])
    return root


def await_server(server):
    wait_until(lambda: server.process.poll() is not None or server.events("listening"))
    assert server.process.poll() is None, server.log.read_text()


def new_token(machine, role):
    return machine.run([*TOKEN, "--role", role, "--name", role]).strip()


def workers_of(client):
    return json.loads(client.rnvcc("status", "--json").stdout)["workers"]


def compiles(client, workers=1):
    wait_until(lambda: len(workers_of(client)) == workers, 60)
    client.write("unit.cu", SMALL)
    client.same_as_nvcc("-ptx", "unit.cu")


def shows_no_secret(daemons, *secrets):
    for daemon in daemons:
        public = Path(f"/proc/{daemon.process.pid}/cmdline").read_text() + daemon.log.read_text()
        assert not [secret for secret in secrets if secret.split(",")[-1] in public]


def example_settings(name):
    """The environment file, with its example of OPTIONS turned on."""
    return assignments((DEPLOY / f"systemd/{name}.env").read_text().replace("#OPTIONS", "OPTIONS"))


@pytest.mark.parametrize(("name", "most_exposure"), [("server", 15), ("worker", 40)])
def test_systemd_accepts_the_unit_and_finds_it_hardened(installed, name, most_exposure):
    unit = f"rnvcc-{name}.service"
    analyze = ["systemd-analyze", "--root", installed]
    assert run([*analyze, "verify", "--man=no", "--recursive-errors=no", unit]).stderr == ""
    run([*analyze, "security", "--offline=yes", f"--threshold={most_exposure}", unit])

    made = run(["systemd-sysusers", "--root", installed, "--dry-run", f"rnvcc-{name}.conf"])
    user = assignments((DEPLOY / "systemd" / unit).read_text())["User"]
    assert f"Creating user '{user}'" in made.stderr


def test_the_units_and_cloud_init_make_a_farm(machine, new_client):
    server = machine.start_unit("server", example_settings("server"))
    await_server(server)
    join = new_token(machine, "worker")
    config = yaml.safe_load((DEPLOY / "cloud-init.yaml").read_text().replace("JOIN_STRING", join))
    [file], [script] = config["write_files"], config["runcmd"]
    assert file["permissions"] == "0600"
    run(["sh", "-n"], input=script)
    machine.write(file["path"], file["content"])
    options = example_settings("worker")["OPTIONS"].replace("/usr/local/cuda/bin/nvcc", NVCC)
    worker = machine.start_unit("worker", {"OPTIONS": options})

    compiles(new_client(new_token(machine, "client")))
    shows_no_secret([server, worker], join)


@pytest.mark.parametrize("name", ["rnvcc-bwrap", "rnvcc-worker"])
def test_apparmor_accepts_the_profile(name):
    profile = (DEPLOY / "apparmor" / name).read_text()
    assert "  userns,\n" in profile
    if not Path("/etc/apparmor.d/abi/4.0").exists():
        profile = profile.replace("abi/4.0", "abi/3.0").replace("  userns,\n", "")
    parser = shutil.which("apparmor_parser", path="/usr/sbin:/sbin")
    run([parser, "--skip-kernel-load", "--skip-cache"], input=profile)


def test_the_compose_file_makes_a_farm(machine, new_client):
    compose = [tool("docker-compose"), "-f", DEPLOY / "docker/compose.yaml", "--profile", "gpu"]
    services = json.loads(run([*compose, "config", "--format", "json"]).stdout)["services"]

    def command(name):
        service = services[name]
        assert service["read_only"] and service["cap_drop"] == ["ALL"]
        assert not service.get("privileged")
        program = service["entrypoint"] or entrypoint(service["build"]["target"])
        return program + (service["command"] or [])

    machine.write("/var/lib/rnvcc-join/worker", "")
    server = machine.start(command("server"))
    machine.run(command("join"))
    machine.run(command("join"))
    assert command("gpu-worker") == command("worker")
    worker = machine.start(command("worker"))
    await_server(server)

    [token] = json.loads(machine.run([*TOKEN[:2], "list", *TOKEN[3:], "--json"]))
    assert token["role"] == "worker"
    compiles(new_client(new_token(machine, "client")))
    shows_no_secret([server, worker], (machine.folder / "var/lib/rnvcc-join/worker").read_text())


@pytest.mark.parametrize("values", [{}, SCALING], ids=["defaults", "scaling"])
def test_helm_accepts_the_chart(tmp_path, values):
    helm("lint --strict", tmp_path, values)
    release = render_chart(tmp_path, values)
    pools = {name: each["spec"] for (kind, name), each in release.items() if kind == "Deployment"}
    assert set(pools) == {"farm-worker-cpu"} | ({"farm-worker-gpu"} if values else set())
    for name, pool in pools.items():
        [container] = pool["template"]["spec"]["containers"]
        assert ("nvidia.com/gpu" in container["resources"]["limits"]) == name.endswith("gpu")
        assert ("replicas" in pool) != (("ScaledObject", name) in release)
        assert pool["template"]["metadata"]["labels"] == pool["selector"]["matchLabels"]


def test_the_chart_has_the_version_of_the_programs():
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    assert f"project(rnvcc VERSION {version} " in (DEPLOY.parent / "CMakeLists.txt").read_text()


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"image": {}}, "Set image.registry"),
        ({"server": {"replicas": 2}}, "need queue.url and store.url"),
        ({"queue": {"url": "redis://:word@valkey"}}, "queue.passwordSecret"),
        ({"worker": {"autoscaling": {"enabled": True}}}, "needs metrics.enabled"),
        ({"worker": {"autoscaling": {"enabled": True, "minReplicas": 0}}}, "at least 1"),
    ],
)
def test_the_chart_refuses_values_that_cannot_work(tmp_path, values, complaint):
    done = helm("template", tmp_path, values, check=False)
    assert done.returncode and complaint in done.stderr


def get(port, path, ca=None, token=""):
    context = ssl.create_default_context(cadata=ca) if ca else ssl._create_unverified_context()
    with closing(http.client.HTTPSConnection("127.0.0.1", port, context=context)) as connection:
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
        reply = connection.getresponse()
        assert reply.status == 200
        return reply.read().decode()


def prometheus_finds(folder, metrics, query, value):
    """Evaluates the query on two servers' copies of the metrics, labelled as the operator does."""
    series = [
        {
            "series": f'{name}{{namespace="default",service="farm-server",pod="{pod}",{labels}}}',
            "values": number,
        }
        for name, labels, number in re.findall(r"^(\w+)\{(.*)\} (\S+)$", metrics, re.M)
        for pod in "ab"
    ]
    check = {"expr": query, "eval_time": "0m", "exp_samples": [{"labels": "{}", "value": value}]}
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    (folder / "query.yaml").write_text(yaml.safe_dump({"tests": [case]}))
    run(["promtool", "test", "rules", folder / "query.yaml"])


def test_the_chart_makes_a_farm_and_scales_on_its_stages(machine, new_client, fake_nvcc, tmp_path):
    release = render_chart(tmp_path, SCALING | {"pools": {"cpu": {"extraArgs": ["--slots=1"]}}})
    servers = release["StatefulSet", "farm-server"]
    server = machine.start_pod(servers, {})
    await_server(server)
    [container] = servers["spec"]["template"]["spec"]["containers"]
    get(machine.port, container["readinessProbe"]["httpGet"]["path"])
    join = new_token(machine, "worker")
    secrets = {"farm-worker": {"join": join}}
    worker = machine.start_pod(release["Deployment", "farm-worker-cpu"], secrets)
    client = new_client(new_token(machine, "client"))
    compiles(client)
    shows_no_secret([server, worker], join)
    [pod] = release["Deployment", "farm-worker-cpu"]["spec"]["template"]["spec"]["containers"]
    probe = [machine.moved(word) for word in pod["readinessProbe"]["exec"]["command"]]
    run(probe)

    [endpoint] = release["ServiceMonitor", "farm-server"]["spec"]["endpoints"]
    assert f"--url=https://{endpoint['tlsConfig']['serverName']}:7433" in container["args"]
    ca = get(machine.port, "/ca.pem")

    def metrics():
        return get(machine.port, endpoint["path"], ca, join.split(",")[-1])

    slow = [client.start(fake_nvcc, "-cubin", "unit.cu", f"-Xptxas=sleep:{n}") for n in (60, 61)]
    try:
        both = r'gpu=""\} 1$.*^rnvcc_busy_slots\S+ 1$'
        busy = wait_until(lambda: re.search(both, metrics(), re.M | re.S), 60).string
    finally:
        for call in slow:
            call.terminate()
            call.communicate()
    scalers = render_chart(tmp_path, SCALING)
    for pool, stages in ("cpu", 2), ("gpu", 0):
        [trigger] = scalers["ScaledObject", f"farm-worker-{pool}"]["spec"]["triggers"]
        prometheus_finds(tmp_path, busy, trigger["metadata"]["query"], stages)
    server.kill()
    wait_until(lambda: run(probe, check=False).returncode)


def test_the_chart_makes_several_servers_one_farm(new_client, tmp_path):
    with ExitStack() as stack:
        queue = stack.enter_context(Redis(tmp_path / "redis", password="the queue's word"))
        store = stack.enter_context(S3(tmp_path / "s3"))
        values = {
            "server": {"replicas": 2},
            "queue": {"url": queue.url, "passwordSecret": "valkey"},
            "store": {"url": "s3://farm/chart", "endpoint": store.url, "credentialsSecret": "s3"},
        }
        release = render_chart(tmp_path, values)
        assert ("PodDisruptionBudget", "farm-server") in release
        secrets = {"valkey": {"password": queue.password}, "s3": S3_KEYS}
        first, second = (stack.enter_context(Machine(tmp_path / name)) for name in "ab")
        servers = [
            pod.start_pod(release["StatefulSet", "farm-server"], secrets) for pod in (first, second)
        ]
        for server in servers:
            await_server(server)
        secrets["farm-worker"] = {"join": new_token(second, "worker")}
        second.start_pod(release["Deployment", "farm-worker-cpu"], secrets)

        compiles(new_client(new_token(first, "client")))
        assert store.objects("chart")
        shows_no_secret(servers, queue.password, S3_KEYS["AWS_SECRET_ACCESS_KEY"])
