"""Interrupts, outages and lost daemons."""

import signal
import time

from harness import NVCC, SMALL, wait_until


def test_an_interrupt_cancels_the_remote_work_and_leaves_nothing(client, farm, fake_nvcc, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    client.env["TMPDIR"] = str(scratch)
    compile = client.start_slow(fake_nvcc, farm, 100)
    compile.send_signal(signal.SIGINT)
    assert compile.wait(20) == -signal.SIGINT
    wait_until(lambda: not farm.busy(), 20)
    assert [path.name for path in client.dir.iterdir()] == ["unit.cu"]
    assert not list(scratch.iterdir())


def test_an_outage_is_announced_once_and_the_farm_is_used_again(new_client, own_farm):
    own_farm.add_worker()
    client = new_client(own_farm.token("client"), RNVCC_FALLBACK="local")

    def compile_new(numbers=iter(range(100))):  # noqa: B008
        client.write("unit.cu", f"int value = {next(numbers)};\n" + SMALL)
        said = client.rnvcc("-ptx", "unit.cu").stderr
        client.run(NVCC, "-ptx", "unit.cu", "-o", "plain.ptx")
        assert client.read("unit.ptx") == client.read("plain.ptx")
        return said

    for _ in range(2):
        wait_until(lambda: compile_new() == "" and client.last_call()["route"] == "remote", 60)
        own_farm.server.stop()
        client.stats()
        assert "compiling locally: cannot reach" in compile_new()
        assert compile_new() == ""
        stats = client.stats()
        assert (stats["calls"], stats["reasons"]) == ({"local": 2}, {"farm-down": 2})
        own_farm.start_server()


def test_a_silent_server_is_waited_for_only_once(new_client, own_farm):
    client = new_client(own_farm.token("client"), RNVCC_FALLBACK="local")
    client.write("unit.cu", SMALL)
    own_farm.server.process.send_signal(signal.SIGSTOP)
    try:
        assert "Timeout" in client.rnvcc("-ptx", "unit.cu").stderr
        client.rnvcc("-ptx", "unit.cu", "-O1")
        # Counted, not timed: a request to the stopped server would leave a connection waiting.
        waiting = count_connections(own_farm.port)
        for level in "23":
            client.rnvcc("-ptx", "unit.cu", f"-O{level}")
        assert count_connections(own_farm.port) <= waiting + 1
    finally:
        own_farm.server.process.send_signal(signal.SIGCONT)
    assert client.stats()["reasons"] == {"farm-down": 4}


def count_connections(port):
    with open("/proc/net/tcp") as table:
        return sum(line.split()[1].endswith(f":{port:04X}") for line in table)


def test_with_fallback_off_a_farm_fault_fails_the_call(new_client, own_farm):
    client = new_client(own_farm.token("client"))
    client.write("unit.cu", SMALL)
    assert "the farm has no worker" in client.rnvcc("-ptx", "unit.cu", check=False).stderr
    own_farm.server.stop()
    assert "cannot reach" in client.rnvcc("-ptx", "unit.cu", check=False).stderr
    assert client.stats()["calls"] == {"failed": 2}
    assert not (client.dir / "unit.ptx").exists()


def test_the_stages_of_a_killed_worker_run_elsewhere(new_client, own_farm, fake_nvcc):
    first = own_farm.add_worker()
    client = new_client(own_farm.token("client"))
    compile = client.start_slow(fake_nvcc, own_farm, 3)
    first.kill()
    own_farm.add_worker()
    assert compile.wait(60) == 0
    assert client.stats()["calls"] == {"remote": 1}
    assert own_farm.server.events("worker-lost")


def test_a_stopping_worker_finishes_its_stages(new_client, own_farm, fake_nvcc):
    worker = own_farm.add_worker()
    compile = new_client(own_farm.token("client")).start_slow(fake_nvcc, own_farm, 2)
    worker.stop()
    assert compile.wait(60) == 0
    assert not own_farm.status()["workers"]


def test_a_job_outlives_a_killed_server(new_client, own_farm, fake_nvcc):
    own_farm.add_worker()
    client = new_client(own_farm.token("client"))
    compile = client.start_slow(fake_nvcc, own_farm, 2)
    own_farm.server.kill()
    time.sleep(0.2)
    own_farm.start_server()
    assert compile.wait(60) == 0, compile.stderr.read()
    # With a second server, ptxas may have kept running too.
    assert client.stats()["reused"]["cicc"] == 1
