"""Several servers on one Redis and one bucket."""

import json
import resource
import secrets
import signal
from pathlib import Path

import pytest

from harness import BIN, SMALL, Farm, Server, common_s3, join_at, run, wait_until
from services import Redis, Sentinels, make_certificate


@pytest.fixture
def farm(tmp_path):
    with Farm(tmp_path / "farm", shared=True) as shared:
        yield shared


def refusal(new_client, join):
    """Empty if the farm takes the token."""
    return new_client(join).rnvcc("status", check=False).stderr


def test_any_server_answers_any_request(farm, new_client):
    farm.add_worker()
    join = farm.token("client")
    first = new_client(join)
    first.write("unit.cu", SMALL)
    first.same_as_nvcc("-c", "unit.cu")
    assert farm.s3.objects(farm.prefix)
    newcomer = farm.add_server()
    assert (newcomer.data / "ca.pem").read_text() == (farm.data / "ca.pem").read_text()
    second = new_client(join_at(join, newcomer.url), first.dir)
    assert not second.same_as_nvcc("-c", "unit.cu", route="cached").stats["run"]
    wait_until(lambda: farm.status()["servers"] == 3)
    newcomer.daemon.stop()
    assert farm.status()["servers"] == 2


def test_clients_of_different_servers_share_a_running_stage(farm, new_client, fake_nvcc):
    worker = farm.add_worker()
    join = farm.token("client")
    first = new_client(join)
    cancelled = first.start_slow(fake_nvcc, farm, 5)
    second = new_client(join_at(join, farm.servers[1].url), first.dir)
    compile = second.start(fake_nvcc, "-cubin", "unit.cu", "-Xptxas=sleep:5")
    wait_until(lambda: farm.status()["jobs"] == 2 or compile.poll() is not None)
    cancelled.send_signal(signal.SIGINT)
    assert compile.wait(60) == 0 and cancelled.wait(60)
    wait_until(lambda: len(worker.events("stage")) >= 2)
    assert [(stage["tool"], stage["end"]) for stage in worker.events("stage")] == [
        ("cicc", "done"),
        ("ptxas", "done"),
    ]


def test_tokens_and_running_stages_survive_a_redis_that_lost_everything(
    farm, new_client, fake_nvcc
):
    farm.add_worker()
    good, revoked = farm.token("client"), farm.token("client", name="leaver")
    farm.servers[1].tokens("revoke", "--name", "leaver")
    assert "was revoked" in refusal(new_client, revoked)
    compile = new_client(good).start_slow(fake_nvcc, farm, 2)
    farm.queue.kill()
    assert "was revoked" in refusal(new_client, revoked)
    farm.queue.start()
    assert compile.wait(90) == 0, compile.stderr.read()
    wait_until(lambda: farm.queue.ask("EXISTS", "rnvcc:tokens", "rnvcc:ca") == ["2"])
    url = farm.add_server().url
    assert not refusal(new_client, join_at(good, url))
    assert "was revoked" in refusal(new_client, join_at(revoked, url))


def test_a_flushed_redis_is_filled_again(farm, new_client):
    farm.add_worker()
    client = new_client(farm.token("client"))
    client.write("unit.cu", SMALL)
    farm.queue.ask("FLUSHALL")
    client.same_as_nvcc("-ptx", "unit.cu")
    wait_until(lambda: farm.server.events("queue-found"))


def test_a_failover_does_not_undo_a_revocation(tmp_path, new_client):
    password = {"RNVCC_QUEUE_PASSWORD": "sesame"}
    with (
        Sentinels(tmp_path / "redis", "sesame") as queue,
        Farm(tmp_path / "farm", queue=queue, env=password) as farm,
    ):
        join = farm.token("client", name="leaver")
        # The replica is cut off, so the revocation dies with the master.
        master, replica = queue.master(), queue.replica()
        before = master.ask("SCARD", "rnvcc:tokens")
        wait_until(lambda: replica.ask("SCARD", "rnvcc:tokens") == before)
        replica.ask("CONFIG", "SET", "masterauth", "wrong")
        master.ask("CLIENT", "KILL", "TYPE", "replica")
        farm.servers[0].tokens("revoke", "--name", "leaver")
        assert replica.ask("SCARD", "rnvcc:tokens") == before
        queue.fail_over()
        for server in [*farm.servers, farm.add_server()]:
            assert "was revoked" in refusal(new_client, join_at(join, server.url))


def test_redis_over_tls_with_a_password(tmp_path, new_client):
    ca = make_certificate(tmp_path, "ca")
    certificate = make_certificate(tmp_path, "redis", ca)
    trust = {"SSL_CERT_FILE": ca[0]}
    with Redis(tmp_path / "redis", password="se@same", certificate=certificate) as redis:
        url = redis.url.replace("//", "//:se%40same@") + "/3"
        for wrong, env, words in [
            (url, {}, "certificate"),
            (url.replace("127.0.0.1", "localhost"), trust, "mismatch"),
            (url.replace("same", "cret"), trust, "WRONGPASS"),
            (redis.url, trust, "NOAUTH"),
            (url + "/4", trust, "database's number"),
        ]:
            with pytest.raises(AssertionError, match=words) as refused:
                Server(tmp_path, secrets.token_hex(4), ["--queue", wrong], env).start()
            assert "se%40" not in str(refused.value).split("assert")[0]
        with Farm(tmp_path / "farm", "--queue", url, shared=False, env=trust) as farm:
            assert redis.ask("-n", "3", "SCARD", "rnvcc:tokens") == ["1"]
            assert "same" not in Path(f"/proc/{farm.server.process.pid}/cmdline").read_text()
            farm.add_worker()
            client = new_client(farm.token("client"))
            client.write("unit.cu", SMALL)
            client.same_as_nvcc("-ptx", "unit.cu")


def test_a_server_keeps_out_of_another_farm(farm, tmp_path):
    with Farm(tmp_path / "other", shared=False) as other:
        ca = (other.data / "ca.pem").read_text()
    with pytest.raises(AssertionError, match="is not the CA of the farm in this Redis"):
        Server(tmp_path / "other", "server", farm.options, farm.env).start()
    assert (other.data / "ca.pem").read_text() == ca
    assert len(json.loads(farm.servers[0].tokens("list", "--json").stdout)) == 1
    with pytest.raises(AssertionError, match="give each the same --store"):
        Server(tmp_path, "storeless", ["--queue", farm.queue.url], {}).start()


def test_a_farm_of_one_server_grows_with_its_tokens(tmp_path, new_client):
    with Farm(tmp_path / "farm", shared=False) as alone:
        join = alone.token("client")
    with Farm(tmp_path / "farm", shared=True) as grown:
        assert not refusal(new_client, join_at(join, grown.servers[1].url))


def test_a_bucket_that_cannot_be_used_is_named_at_the_start(tmp_path):
    env = common_s3().client_env
    for url, changes, words in [
        ("s3://absent", {}, "NoSuchBucket"),
        ("s3://farm", {"AWS_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch"),
        ("s3://farm", {"AWS_ACCESS_KEY_ID": ""}, "needs AWS_ACCESS_KEY_ID"),
        ("https://farm", {}, "s3://BUCKET"),
    ]:
        command = [BIN / "rnvcc-server", "--data", tmp_path, "--listen", "127.0.0.1:0"]
        done = run([*command, "--store", url], env=env | changes, check=False, timeout=60)
        assert done.returncode == 1 and words in done.stderr


@pytest.mark.parametrize("harm", [["DELETE"], ["PUT", "--data-binary", "junk"]])
def test_blobs_that_expire_or_rot_are_sent_or_made_again(farm, new_client, harm):
    farm.add_worker()
    join = farm.token("client")
    first = new_client(join)
    first.write("unit.cu", SMALL)
    first.same_as_nvcc("-cubin", "unit.cu")
    first.down()
    for path in farm.s3.objects(farm.prefix):
        assert not farm.s3.ask(harm[0], path, *harm[1:]).returncode
    for server in farm.servers:
        for blob in server.data.glob("cache/v1/*/blobs/*/*"):
            blob.unlink()
    new_client(join, first.dir).same_as_nvcc("-cubin", "unit.cu")
    assert farm.server.events("blob-lost")


def test_with_a_redis_that_takes_no_writes_clients_compile_locally(farm, new_client):
    farm.add_worker()
    client = new_client(farm.token("client"), RNVCC_FALLBACK="local")
    client.write("unit.cu", SMALL)
    farm.queue.ask("CONFIG", "SET", "min-replicas-to-write", "1")
    assert "compiling locally" in client.rnvcc("-ptx", "unit.cu").stderr
    assert client.stats()["reasons"] == {"farm-down": 1}
    farm.queue.ask("CONFIG", "SET", "min-replicas-to-write", "0")
    wait_until(lambda: not refusal(new_client, farm.admin))
    client.down()
    client.same_as_nvcc("-ptx", "unit.cu", "-O1", "-DAGAIN", "-arch=sm_80")


def test_a_server_that_cannot_record_a_revocation_takes_no_token(farm, new_client):
    server = farm.add_server()
    server.daemon.stop()
    server.start("sh", "-c", 'trap "" XFSZ; exec "$@"', "sh")
    join = join_at(farm.token("client", name="leaver"), server.url)
    assert not refusal(new_client, join)
    pid, unlimited = server.daemon.process.pid, resource.RLIM_INFINITY
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, unlimited))
    farm.servers[0].tokens("revoke", "--name", "leaver")
    assert "cannot check tokens" in refusal(new_client, join)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    assert "was revoked" in refusal(new_client, join)


def test_after_a_total_outage_no_new_ca_is_made(farm):
    for server in farm.servers:
        server.daemon.kill()
    farm.queue.ask("DEL", "rnvcc:ca", "rnvcc:tokens")
    with pytest.raises(AssertionError, match="Redis has lost the CA"):
        farm.add_server()
    # The records of the killed servers do not keep it from moving to another store.
    farm.options[-1] += "-moved"
    farm.start_server()
    assert farm.status()["token"]["role"] == "admin"


def test_long_messages_do_not_pass_through_redis(farm, new_client, fake_nvcc):
    farm.add_worker()
    client = new_client(farm.token("client"))
    client.write("unit.cu", SMALL)
    farm.queue.ask("CONFIG", "SET", "client-output-buffer-limit", "pubsub 1mb 0 0")
    said = client.run(fake_nvcc, "-cubin", "unit.cu", "-Xptxas=print:4").stdout
    assert len(said) > 4 << 20 and not farm.server.events("queue-lost")
    assert client.stats()["calls"] == {"remote": 1}
