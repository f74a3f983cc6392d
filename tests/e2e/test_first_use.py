"""rnvcc doctor, settings as people save them, proxies and colour."""

import contextlib
import json
import os
import socket
import time

import pytest

from harness import BIN, ROOT, SMALL, clean_env, wait_until
from peers import FakeFarm, Proxy, on_terminal

# With no toolkit to check, the doctor compiles nothing.
NO_NVCC = {"RNVCC_NVCC": "/absent/nvcc"}


def examine(client, *options, **env):
    done = client.rnvcc("doctor", "--json", *options, env=env, check=False, timeout=300)
    report = json.loads(done.stdout)
    assert done.returncode == (not report["ok"])
    assert all(check["fix"] for check in report["checks"] if check["result"] == "failed")
    return {check["name"]: check for check in report["checks"]}


def failures(checks):
    return {name: check["detail"] for name, check in checks.items() if check["result"] == "failed"}


def test_a_sound_set_up_compiles_a_probe_each_time(client, tmp_path):
    (tmp_path / "tmp").mkdir()
    for _ in range(2):
        checks = examine(client, TMPDIR=tmp_path / "tmp")
        assert {check["result"] for check in checks.values()} == {"ok"}, checks
    assert client.stats()["calls"] == {"remote": 2}
    assert client.run("gcc", "-dumpfullversion").stdout.strip() in checks["host-compiler"]["detail"]
    assert not os.listdir(tmp_path / "tmp")
    assert all(f"| `{name}` |" in (ROOT / "docs/first-use.md").read_text() for name in checks)


def test_faults_of_this_machine(new_client, tmp_path):
    client = new_client()
    found = failures(examine(client, **NO_NVCC))
    assert set(found) == {"toolkit", "login"} and "/absent/nvcc" in found["toolkit"]
    assert "is no nvcc" in failures(examine(client, RNVCC_NVCC="/bin/true"))["toolkit"]
    checks = examine(client, NVCC_CCBIN="/absent/g++")
    assert "/absent/g++" in failures(checks)["host-compiler"]
    assert (
        checks["probe"] | {"result": "skipped", "detail": "needs host-compiler"} == checks["probe"]
    )
    assert set(failures(examine(client, RNVCC_VERIFY="perhaps"))) == {"settings"}
    home = client.write("file", "") / "home"
    done = client.run(BIN / "rnvcc", "doctor", env=NO_NVCC | {"RNVCC_HOME": home}, check=False)
    assert f"failed   folders        cannot make the folder '{home}'" in done.stdout
    assert "Fix: make room there, or set RNVCC_HOME" in done.stdout


def test_faults_of_the_farm(new_client, own_farm):
    client = new_client(**NO_NVCC)
    tag, url, pin, secret = own_farm.token("client").split(",")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"https://127.0.0.1:{closed.getsockname()[1]}"
        for name, parts, cause in [
            ("login", [tag, url, pin], "cut short"),
            ("network", [tag, nowhere, pin, secret], "cannot reach"),
            ("certificate", [tag, url, secret, secret], "not the one in the join string"),
            ("token", [tag, url, pin, pin], "token"),
            ("token", [own_farm.token("worker")], "role worker"),
            ("workers", [tag, url, pin, secret], "none"),
        ]:
            found = failures(examine(client, RNVCC_JOIN=",".join(parts)))
            assert set(found) == {"toolkit", name} and cause in found[name]


def test_a_probe_that_no_worker_takes(new_client, own_farm):
    own_farm.add_worker("--own-tools-only")
    client = new_client(own_farm.token("client"))
    checks = examine(client, NVCC_APPEND_FLAGS="-ccbin clang++ -allow-unsupported-compiler")
    assert "Clang" in checks["host-compiler"]["detail"]
    assert set(failures(checks)) == {"probe"} and "--own-tools-only" in checks["probe"]["fix"]


def test_a_wrong_clock(new_client, tmp_path):
    with FakeFarm(tmp_path) as fake:
        fake.replies["/v1/status"] = {"time": int(time.time()) + 7200, "token": {"role": "client"}}
        assert "s behind" in failures(examine(new_client(fake.join), **NO_NVCC))["clock"]


def test_nothing_makes_the_doctor_hang(new_client, tmp_path):
    def trickle(stream):
        with contextlib.suppress(OSError):
            for _ in range(600):
                stream.write(b" " * 100)
                time.sleep(0.1)

    with FakeFarm(tmp_path) as fake:
        fake.replies["/v1/status"] = trickle
        client = new_client(fake.join)
        nvcc = client.write(
            "nvcc", f"#!/bin/sh\ntrap '' TERM\nsleep 60 &\necho $! >{tmp_path}/pid\nwait\n"
        )
        nvcc.chmod(0o755)
        found = failures(examine(client, "--timeout", "1", RNVCC_NVCC=nvcc))
    assert found == {"toolkit": "no answer in 1 s", "network": "no answer in 1 s"}
    pid = (tmp_path / "pid").read_text().strip()
    wait_until(lambda: "sleep 60" not in client.run("ps", "-o", "args", pid, check=False).stdout)


@pytest.mark.parametrize(
    ("env", "in_colour"),
    [({}, True), ({"NO_COLOR": ""}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)],
)
def test_colour(new_client, env, in_colour):
    client = new_client(**NO_NVCC, TERM="xterm", NO_COLOR="")
    shown = on_terminal([BIN / "rnvcc", "doctor"], client.env | env)
    assert "Fix: " in shown and ("\033[" in shown) == in_colour


def test_a_client_and_a_worker_behind_a_proxy(new_client, own_farm):
    with Proxy(own_farm) as proxy:
        client = new_client(proxy.token("client"), HTTPS_PROXY=proxy.url, NO_PROXY="other.test")
        client.write("unit.cu", SMALL)
        client.write("worker.join", f"\ufeff {proxy.token('worker')} \r\n")
        own_farm.add_worker(
            "--join-file", client.dir / "worker.join", env=clean_env(HTTPS_PROXY=proxy.url)
        )
        by_the_worker = len(proxy.asked)
        client.same_as_nvcc("-ptx", "unit.cu")
        assert 0 < by_the_worker < len(proxy.asked)
        assert all(asked == ["CONNECT", proxy.farm_address] for asked in proxy.asked)
        own_farm.workers[0].stop()
        own_farm.add_worker()
        proxy.budget = 0
        assert "cannot reach" in client.rnvcc("status", check=False).stderr
        client.same_as_nvcc("-cubin", "unit.cu", env={"NO_PROXY": "other.test,farm.localhost"})


CLEAN = "# mine\ncache_size = 1G\nbase_dir = /a#b c\nfallback = never\nverify =\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \t\n  "),
        CLEAN.replace(" = ", "\u00a0=\u00a0"),
        CLEAN.replace("1G", "1G  # for now").replace("never", "'never' ; for CI"),
        CLEAN.replace("fallback = never", "Fallback = NEVER"),
    ],
)
def test_settings_as_people_save_them(new_client, text):
    client = new_client(RNVCC_FALLBACK="")
    client.home.mkdir()
    (client.home / "settings.ini").write_bytes(text.encode())

    def values():
        shown = json.loads(client.rnvcc("config", "--json").stdout)
        return [shown[key]["value"] for key in ("cache_size", "base_dir", "fallback", "verify")]

    assert values() == ["1G", "/a#b c", "never", "off"]
    client.rnvcc("config", "fallback", "")
    assert values() == ["1G", "/a#b c", "local", "off"]


def test_config_keeps_what_was_meant(new_client):
    client = new_client()
    assert "RNVCC_FALLBACK is set" in client.rnvcc("config", "fallback", "local").stderr
    client.rnvcc("config", "nvcc", "cuda/bin/nvcc")
    file = client.home / "settings.ini"
    shown = json.loads(client.rnvcc("config", "nvcc", "--json").stdout)
    assert shown == {"value": f"{client.dir}/cuda/bin/nvcc", "source": str(file)}
    assert "cannot hold" in client.rnvcc("config", "base_dir", "/a #b", check=False).stderr
    file.write_text(CLEAN, "utf-16")
    for args in (["config"], ["config", "verify", "on"]):
        assert "is not UTF-8" in client.rnvcc(*args, check=False).stderr
    assert file.read_text("utf-16") == CLEAN
