"""What an operator relies on: quotas, limits, draining, certificates, and distrust."""

import contextlib
import hashlib
import json
import resource
import shutil
import socket
import sqlite3

import pytest

from harness import SMALL, Farm, wait_until
from services import make_certificate


def get(connection, path, join=None):
    headers = {"Authorization": "Bearer " + join.split(",")[3]} if join else {}
    connection.request("GET", path, headers=headers)
    reply = connection.getresponse()
    return reply.status, reply.read().decode()


def test_a_token_past_its_rate_is_told_so_and_others_are_not(farm):
    hasty, other = farm.token("client", "--rate", "1"), farm.token("client")
    connection = farm.connect()
    wait_until(lambda: "limit of 1 requests a second" in get(connection, "/v1/status", hasty)[1])
    assert get(connection, "/v1/status", other)[0] == 200


def test_past_its_jobs_a_client_waits_or_compiles_locally(farm, new_client, team_token, fake_nvcc):
    join = team_token("--jobs", "1")
    slow = new_client(join).start_slow(fake_nvcc, farm, 100)
    patient, hasty = new_client(join), new_client(join, RNVCC_FALLBACK="local")
    for client in (patient, hasty):
        client.write("other.cu", SMALL)
    waiting = patient.start("-ptx", "other.cu")
    assert "limit of 1 jobs at once" in hasty.rnvcc("-ptx", "other.cu").stderr
    assert hasty.stats()["reasons"] == {"farm-busy": 1}
    assert waiting.poll() is None
    slow.terminate()
    assert waiting.wait(60) == 0 and slow.wait()
    assert patient.stats()["calls"] == {"remote": 1}


def is_closed(connection):
    with contextlib.suppress(BlockingIOError):
        return not connection.recv(1, socket.MSG_DONTWAIT)
    return False


def test_idle_and_slow_strangers_are_shut_out_and_starve_nobody(own_farm):
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    known = own_farm.connect()
    assert get(known, "/v1/status", own_farm.admin)[0] == 200
    address = "127.0.0.1", own_farm.port
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(socket.create_connection(address)) for _ in range(1100)]
        wait_until(lambda: is_closed(idle[0]))
        assert get(own_farm.connect(), "/v1/status", own_farm.admin)[0] == 200
    slow = own_farm.connect()
    slow.connect()
    slow.sock.sendall(b"GET /healthz HTTP/1.1\r\nX: ")
    with pytest.raises(OSError):
        wait_until(lambda: slow.sock.sendall(b"x"), 60)
    assert get(known, "/v1/status", own_farm.admin)[0] == 200


def test_a_stopping_server_finishes_its_jobs_and_takes_no_more(own_farm, new_client, fake_nvcc):
    own_farm.add_worker()
    client = new_client(own_farm.token("client"))
    compile = client.start_slow(fake_nvcc, own_farm, 3)
    own_farm.server.process.terminate()
    wait_until(lambda: get(own_farm.connect(), "/healthz") == (503, "stopping\n"))
    assert compile.wait(60) == 0 and own_farm.server.process.wait(60) == 0
    assert client.stats()["run"]["ptxas"] == 1


def test_an_operators_certificate_is_trusted_by_name_and_reloaded(tmp_path, new_client):
    old, new = make_certificate(tmp_path, "old"), make_certificate(tmp_path, "new")
    cert, key = make_certificate(tmp_path, "served", old)
    with Farm(tmp_path / "farm", "--cert", cert, "--key", key) as farm:
        join = farm.token("client")
        assert join.split(",")[2] == "system"

        def said(ca, join=join):
            env = {"SSL_CERT_FILE": ca[0]} if ca else {}
            return new_client(join, **env).rnvcc("status", check=False).stderr

        assert not said(old)
        for refused in (said(None), said(new), said(old, join.replace("127.0.0.1", "localhost"))):
            assert "from a CA of this system" in refused
        open_connection = farm.connect(ca=old[0])
        assert get(open_connection, "/v1/status", join)[0] == 200
        renewed = make_certificate(tmp_path, "renewed", new)
        shutil.copy(renewed[0], cert)
        wait_until(lambda: farm.server.events("error"))
        assert not said(old)
        shutil.copy(renewed[1], key)
        wait_until(lambda: not said(new))
        assert get(open_connection, "/v1/status", join)[0] == 200


def test_a_distrusted_workers_results_are_made_again(own_farm, new_client):
    suspect = own_farm.add_worker()
    publisher = new_client(own_farm.token("client", "--publish"))
    publisher.write("unit.cu", SMALL)
    publisher.same_as_nvcc("-cubin", "unit.cu")
    own_farm.add_worker()

    def stages_run():
        client = new_client(own_farm.token("client"), publisher.dir)
        return set(client.same_as_nvcc("-cubin", "unit.cu", route=None).stats["run"])

    assert stages_run() == set()
    server = own_farm.servers[-1]
    server.tokens("revoke", "--name", suspect.name, "--drop-results")
    assert suspect.process.wait(60) == 1 and "was revoked" in suspect.log.read_text()
    assert stages_run() == {"preprocess", "cicc", "ptxas"}
    states = {t["name"]: t["state"] for t in json.loads(server.tokens("list", "--json").stdout)}
    assert states[suspect.name] == "distrusted"
    again = server.tokens("create", "--role", "worker", "--name", suspect.name, check=False)
    assert "choose another name" in again.stderr


def test_tokens_of_the_first_format_still_hold(tmp_path):
    (tmp_path / "server").mkdir()
    with contextlib.closing(sqlite3.connect(tmp_path / "server/tokens.db")) as db, db:
        columns = "name, team, role, may_publish, may_use_gpus, is_revoked, expires_s"
        db.execute(f"CREATE TABLE tokens ({columns}, id BLOB PRIMARY KEY)")
        db.execute("PRAGMA user_version = 1")
        for secret, is_revoked in [("kept", 0), ("gone", 1)]:
            row = secret, is_revoked, hashlib.sha256(secret.encode()).digest()
            db.execute("INSERT INTO tokens VALUES (?, 'red', 'client', 1, 0, ?, 0, ?)", row)
    with Farm(tmp_path) as farm:
        token = json.loads(get(farm.connect(), "/v1/status", ",,,kept")[1])["token"]
        assert token == dict(name="kept", role="client", team="red", publish=True, gpu=False)
        assert "was revoked" in get(farm.connect(), "/v1/status", ",,,gone")[1]


def test_a_stage_that_outgrows_its_worker_runs_on_a_larger_one(own_farm, new_client, fake_nvcc):
    small = own_farm.add_worker("--memory", "400M")
    client = new_client(own_farm.token("client"))
    client.write("unit.cu", SMALL)
    # The small one has the job's files, and holds the stage until there is a larger one.
    compile = client.start(fake_nvcc, "-cubin", "unit.cu", "-Xptxas=sleep:6,hold:500,sleep:1")
    wait_until(lambda: small.events("stage") and own_farm.busy(), 60)
    large = own_farm.add_worker("--memory", "2G")
    assert compile.wait(90) == 0, compile.stderr.read()
    assert "400 MiB of memory" in small.events("stage")[-1]["end"]
    assert wait_until(lambda: large.events("stage"))[0]["tool"] == "ptxas"
