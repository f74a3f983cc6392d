"""rnvcc top and rnvcc trace, and one job id from the client to the worker."""

import contextlib
import fcntl
import itertools
import json
import os
import pty
import signal
import struct
import subprocess
import termios
import time

from harness import BIN, SMALL, wait_until
from watching import IdleWorkers

HOSTILE = "\x1b[2J\u009b界.cu"


def slices_of(client):
    """The last build's summary, and its trace's slices, which must nest on each track."""
    summary = json.loads(client.rnvcc("trace", "--json", "-o", "trace.json").stdout)
    events = json.loads(client.read("trace.json"))["traceEvents"]
    slices = [event | {"end": event["ts"] + event["dur"]} for event in events if event["ph"] == "X"]
    for a, b in itertools.combinations(slices, 2):
        if (a["pid"], a["tid"]) == (b["pid"], b["tid"]):
            assert a["end"] <= b["ts"] or b["end"] <= a["ts"], (a, b)
    assert min(piece["ts"] for piece in slices) == 0
    assert max(piece["end"] for piece in slices) == 1000 * summary["wall_ms"]
    assert sum(summary["limited_ms"].values()) == summary["wall_ms"]
    return summary, slices


def test_trace_agrees_with_the_builds_wall_time(own_farm, new_client, fake_nvcc):
    own_farm.add_worker(slots=1)
    client = new_client(own_farm.token("client"))
    assert "no build to trace" in client.rnvcc("trace", check=False).stderr
    for i, name in enumerate("abc"):
        client.write(f"{name}.cu", SMALL.replace("2.0f", f"{i + 3}.0f"))
    client.rnvcc(fake_nvcc, "-cubin", "a.cu", "-o", "earlier.cubin", "-DEARLIER", "-G")
    client.rnvcc("stats", "--zero")
    rule = f"%.cubin: %.cu; {BIN / 'rnvcc'} {fake_nvcc} -cubin $< -Xptxas=sleep:1\n"
    client.write("Makefile", "all: a.cubin b.cubin c.cubin\n" + rule)
    began = time.time()
    client.run("make", "-j3")
    ended = time.time()

    summary, slices = slices_of(client)
    assert summary["calls"]["remote"] == sum(summary["calls"].values()) == 3
    last_output = max(path.stat().st_mtime for path in client.dir.glob("*.cubin"))
    assert int(began * 1000) <= summary["began_ms"]
    assert int(last_output * 1000) <= summary["began_ms"] + summary["wall_ms"] <= ended * 1000
    # The one slot ran three stages that each slept for a second.
    assert summary["wall_ms"] >= summary["work_ms"]["ptxas"] >= 3000
    assert summary["limited_ms"]["farm"] >= 1000 and summary["bytes"]["sent"] > 0
    for call in (piece for piece in slices if piece["cat"] == "call"):
        own = {
            piece["name"]: piece
            for piece in slices
            if piece["pid"] == call["pid"]
            and call["ts"] <= piece["ts"] <= piece["end"] <= call["end"]
        }
        chain = [
            own[name] for name in ("plan", "preprocess", "upload", "cicc", "ptxas", "download")
        ]
        assert all(a["end"] <= b["ts"] for a, b in itertools.pairwise(chain))
    assert "queue" in {piece["name"] for piece in slices}
    ran_on = {piece["args"]["worker"] for piece in slices if piece["name"] == "ptxas"}
    assert ran_on == {own_farm.workers[0].name}

    slowest = max((piece for piece in slices if piece["cat"] == "call"), key=lambda p: p["dur"])
    assert summary["slowest"][0]["ms"] * 1000 == slowest["dur"]
    words = client.rnvcc("trace").stdout
    assert "It was limited by" in words and f"{summary['slowest'][0]['files']} (remote" in words
    assert "cannot write 'no/such'" in client.rnvcc("trace", "-o", "no/such", check=False).stderr


def test_trace_shows_local_stages_hits_and_odd_names(new_client):
    client = new_client(RNVCC_LOCAL_JOBS=1)
    client.write(HOSTILE, SMALL)
    for _ in range(2):
        client.rnvcc("-cubin", HOSTILE, "-o", "out.cubin")
    summary, slices = slices_of(client)
    assert (summary["calls"]["local"], summary["calls"]["cached"]) == (1, 1)
    assert (summary["limit"], summary["cores"]) == ("cores", 1)
    local = {piece["name"] for piece in slices if piece["cat"] == "local"}
    assert {"preprocess", "cicc", "ptxas"} <= local
    assert [piece["name"] for piece in slices if piece["cat"] == "call"] == [HOSTILE] * 2
    assert "\x1b" not in client.rnvcc("trace").stdout


def test_one_job_id_leads_from_the_client_to_the_worker(farm, client):
    client.write("unit.cu", SMALL)
    client.rnvcc("-cubin", "unit.cu")
    job = client.last_call()["job"]
    assert f"job {job}" in client.rnvcc("explain", job).stdout

    def logged(daemon, event):
        return [entry for entry in daemon.events(event) if entry["job"] == job]

    entry = logged(farm.server, "job")[-1]
    assert (entry["file"], entry["end"], entry["run"]) == ("unit.cu", "done", "2")
    wait_until(
        lambda: {entry["tool"] for entry in logged(farm.worker, "stage")} == {"cicc", "ptxas"}
    )


class Terminal(contextlib.AbstractContextManager):
    def __init__(self, client, *args):
        self.near, self.far = pty.openpty()
        self.resize(16, 80)
        os.set_blocking(self.near, False)
        self.seen = b""
        env = client.env | {"TERM": "xterm", "LC_ALL": "C.UTF-8"}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.far)
        self.process = subprocess.Popen([BIN / "rnvcc", *args], env=env, **streams)

    def resize(self, rows, columns):
        fcntl.ioctl(self.near, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def wait_for(self, text):
        """Gives the lines of a whole picture that has the text."""

        def look():
            with contextlib.suppress(BlockingIOError):
                self.seen += os.read(self.near, 1 << 16)
            pictures = self.seen.decode(errors="replace").split("\x1b[H")[1:-1]
            return next((picture for picture in pictures if text in picture), None)

        picture = wait_until(look, 60)
        self.seen = b""
        return picture.replace("\x1b[K", "").removesuffix("\r\n\x1b[J").split("\r\n")

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.near)
        os.close(self.far)


def test_top_follows_the_farm_and_gives_the_terminal_back(own_farm, new_client):
    own_farm.add_worker(slots=2)
    client = new_client(own_farm.token("client", name="ann"))
    client.write(HOSTILE, SMALL)
    workers = [(f"node-{i}", "other", 1, ["sm_90 H100"]) for i in range(20)]
    with Terminal(client, "top") as top, IdleWorkers(own_farm, workers):
        client.rnvcc("-ptx", HOSTILE, "-o", "out.ptx")
        top.wait_for("21 workers")
        lines = top.wait_for("?[2J?界.cu")
        assert len(lines) == 16 and max(map(len, lines)) <= 80
        assert "0 of 22 busy" in lines[1] and "0 of 20 busy" in lines[2]
        assert "and 17 more" in lines
        top.resize(40, 30)
        top.process.send_signal(signal.SIGWINCH)
        assert max(map(len, top.wait_for("node-19"))) <= 30

        view = json.loads(client.rnvcc("top", "--json").stdout)
        assert len(view["workers"]) == 21 and view["recent"][0]["files"] == HOSTILE
        assert "\x1b" not in (page := client.rnvcc("top").stdout) and "node-19" in page
        assert not termios.tcgetattr(top.far)[3] & termios.ECHO
        os.write(top.near, b"q")
        assert top.process.wait(60) == 0
        assert termios.tcgetattr(top.far)[3] & termios.ECHO
