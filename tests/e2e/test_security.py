"""Tokens, the CA, secrets on disk, and what a stage can reach."""

import http.client
import json
import os
import shutil
import socket
import stat
import tempfile
from pathlib import Path

import pytest

from harness import BIN, NVCC, SMALL, Farm, clean_env, run


def with_part(join, index, text):
    parts = join.split(",")
    parts[index] = text
    return ",".join(parts)


@pytest.fixture
def bad_joins(farm, own_farm):
    good = farm.token("client")
    revoked = farm.token("client", name="leaver")
    run([BIN / "rnvcc-server", "token", "revoke", "--data", farm.data, "--name", "leaver"])
    assert {token["state"] for token in list_tokens(farm) if token["name"] == "leaver"} == {
        "revoked"
    }
    return {
        "does not know this token": with_part(good, 3, "0" * 64),
        "was revoked": revoked,
        "has the role worker": farm.token("worker"),
        "is not the one in the join string": with_part(good, 1, own_farm.url),
        "cut short": good[:-9],
    }


def list_tokens(farm):
    command = [BIN / "rnvcc-server", "token", "list", "--data", farm.data, "--json"]
    return json.loads(run(command).stdout)


def test_bad_credentials_are_refused_with_their_cause(new_client, bad_joins):
    for cause, join in bad_joins.items():
        client = new_client(join)
        client.write("unit.cu", SMALL)
        compile = client.rnvcc("-ptx", "unit.cu", check=False)
        login = client.rnvcc("login", input=join, check=False)
        for done in (compile, login):
            assert done.returncode == 1 and cause in done.stderr
            assert join.split(",")[3] not in done.stderr
        stats = client.stats()
        assert (stats["calls"], stats["reasons"]) == ({"failed": 1}, {"farm-refused": 1})
        assert not (client.dir / "unit.ptx").exists() and not (client.home / "login").exists()


def test_a_worker_with_a_client_token_stops(farm, tmp_path):
    env = clean_env(RNVCC_JOIN=farm.token("client"))
    done = run([BIN / "rnvcc-worker", "--data", tmp_path], env=env, check=False, timeout=60)
    assert done.returncode == 1 and "needs the role worker" in done.stderr


def request(farm, method, path, body=None, **headers):
    connection = farm.connect()
    connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
    reply = connection.getresponse()
    return reply.status, reply.read().decode()


def test_there_is_no_way_in_without_tls_and_a_token(farm):
    assert request(farm, "GET", "/healthz") == (200, "ok\n")
    assert "PRIVATE" not in request(farm, "GET", "/ca.pem")[1]
    for method, path in [("GET", "/v1/status"), ("POST", "/v1/jobs"), ("POST", "/v1/work/poll")]:
        assert request(farm, method, path)[0] == 401
    with pytest.raises((OSError, http.client.HTTPException)):
        plain = http.client.HTTPConnection("127.0.0.1", farm.port, timeout=20)
        plain.request("GET", "/healthz")
        plain.getresponse()


def test_bad_requests_get_a_reason(farm):
    bearer = {"Authorization": "Bearer " + farm.token("client").split(",")[3]}
    for headers, code, words in [
        ({}, "invalid", "zstd"),
        ({"Rnvcc_Protocol": "99"}, "version", "protocol 2 and its peer 99"),
        ({"Content_Length": str(1 << 40)}, "limit", "1024 MiB"),
    ]:
        error = json.loads(request(farm, "POST", "/v1/jobs", b"junk", **bearer, **headers)[1])[
            "error"
        ]
        assert error["code"] == code and words in error["message"]


def test_secrets_are_private_hashed_and_out_of_logs_and_arguments(new_client):
    client = new_client()
    client.write("unit.cu", SMALL)
    client.rnvcc("up", "--slots", "1")
    client.same_as_nvcc("-ptx", "unit.cu")
    secrets = [path.read_text().split(",")[3].encode() for path in client.home.glob("farm/*.join")]
    assert len(secrets) == 2
    holders = set()
    for path in client.home.rglob("*"):
        if path.is_file() and "cache" not in path.parts:
            assert stat.S_IMODE(path.stat().st_mode) == 0o600, path
            holders |= {path.name for secret in secrets if secret in path.read_bytes()}
    assert holders == {"login", "client.join", "worker.join"}
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            assert not any(secret in path.read_bytes() for secret in secrets)
        except OSError:
            continue
    assert [stat.S_IMODE(path.stat().st_mode) for path in client.home.glob("run/agent-*")] == [
        0o700
    ]


def test_a_record_cannot_make_a_client_write_another_file(new_client, team_token):
    # MAKELEVEL is no part of a record, so this one fits a call whose plan has another output.
    publisher = new_client(team_token("--publish"), MAKELEVEL=1)
    publisher.write("unit.cu", SMALL)
    script = publisher.write("nvcc-odd", f'#!/bin/sh\nexec {NVCC} "$@" ${{MAKELEVEL:+-o other}}\n')
    script.chmod(0o755)
    publisher.rnvcc(script, "-ptx", "unit.cu")
    (publisher.dir / "other").unlink()
    same = new_client(team_token(), publisher.dir, MAKELEVEL=2)
    same.rnvcc(script, "-ptx", "unit.cu")
    assert not same.stats()["run"]
    (publisher.dir / "other").unlink()
    victim = new_client(team_token(), publisher.dir)
    victim.env.pop("MAKELEVEL", None)
    victim.rnvcc(script, "-ptx", "unit.cu")
    assert (victim.dir / "unit.ptx").exists() and not (victim.dir / "other").exists()


def attempt(client, fake_nvcc, *actions, **options):
    client.write("unit.cu", SMALL)
    return client.run(fake_nvcc, "-cubin", "unit.cu", "-Xptxas", ",".join(actions), **options)


def test_a_stage_reaches_nothing_outside(client, new_client, farm, fake_nvcc, tmp_path):
    planted = tmp_path / "planted"
    planted.write_text("secret")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        actions = [
            f"read:{planted}",
            f"read:{farm.worker.data}/lock",
            "read:/etc/passwd",
            f"connect:{listener.getsockname()[1]}",
            f"signal:{farm.worker.process.pid}",
            f"change:{fake_nvcc.with_name('ptxas')}",
            "variable:PRIVATE_TO_THE_CLIENT",
        ]
        secret = {"PRIVATE_TO_THE_CLIENT": "1"}
        said = attempt(client, fake_nvcc, *actions, "variable:RNVCC_JOIN", env=secret).stdout
        assert client.stats()["calls"] == {"remote": 1}
        assert said.count("failed") == len(actions) + 1 and "worked" not in said
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
        # Outside a sandbox the same tool does all of it.
        outside = client.run(fake_nvcc.with_name("ptxas"), *actions, env=secret).stdout
        assert outside.count("worked") == len(actions)


def test_limits_end_a_stage_and_the_next_one_works(new_client, own_farm, fake_nvcc):
    own_farm.add_worker("--memory", "400M", "--stage-seconds", "6", "--stage-disk", "20M")
    client = new_client(own_farm.token("client"))
    for actions, words in [
        (["sleep:30"], "limit of 6 s"),
        (["hold:500", "sleep:3"], "limit of 400 MiB of memory"),
        (["print:40"], "limit of 16 MiB of messages"),
        (["write:40"], "ended abnormally"),
        (["fork:300", "sleep:3"], "limit of 256 processes"),
    ]:
        done = attempt(client, fake_nvcc, *actions, check=False)
        assert done.returncode == 1 and words in done.stderr
    assert client.stats()["calls"] == {"failed": 5}
    client.same_as_nvcc("-cubin", "unit.cu")


def test_a_worker_can_refuse_tools_from_clients(new_client, own_farm, fake_nvcc):
    own_farm.add_worker("--own-tools-only")
    client = new_client(own_farm.token("client"))
    assert "no worker can run" in attempt(client, fake_nvcc, "sleep:0", check=False).stderr
    client.same_as_nvcc("-c", "unit.cu")


def test_a_worker_that_cannot_sandbox_says_how_to_mend_it(farm, tmp_path):
    command = [BIN / "rnvcc-worker", "--data", tmp_path / "data", "--sandbox", "bubblewrap"]
    join = farm.token("worker")
    done = run(command, env=clean_env(RNVCC_JOIN=join, PATH="/nonexistent"), check=False)
    assert done.returncode == 1 and "install the package bubblewrap" in done.stderr
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    done = run(command, env=clean_env(RNVCC_JOIN=join, PATH=tmp_path), check=False)
    assert (
        done.returncode == 1
        and "No permissions" in done.stderr
        and "user namespaces" in done.stderr
    )


@pytest.mark.skipif(os.geteuid() != 0, reason="every other test shows this")
def test_a_worker_needs_no_root(new_client, tmp_path):
    with tempfile.TemporaryDirectory() as home, Farm(tmp_path / "farm") as farm:
        os.chown(home, 65534, 65534)
        program = shutil.copy(BIN / "rnvcc-worker", home)
        farm.add_worker(program=program, data=Path(home, "data"), user=65534, group=65534, cwd=home)
        client = new_client(farm.token("client"))
        client.write("unit.cu", SMALL)
        client.same_as_nvcc("-c", "unit.cu")
