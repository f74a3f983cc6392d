"""The HTTP API, on real farms. Plain nvcc, in the same folder, is the oracle."""

import base64
import email
import itertools
import json
import os
import re
import shutil
import urllib.parse
from pathlib import Path

import openapi_spec_validator
import pytest

from harness import BIN, NVCC, ROOT, SMALL, Farm, clean_env, run, wait_until
from posting import JSON, OPENAPI, RAW, Caller, bytes_of, check_reply, form

FOLDER = "/tmp/post"
TOOLKIT_BIN = Path(
    re.search(r"_HERE_=(.*)", run([NVCC, "--dryrun", "-E", "-x", "cu", "/dev/null"]).stderr)[1]
).resolve()
SASS_PATH = f"{TOOLKIT_BIN}:{os.environ['PATH']}"
HAS_SASS = all(shutil.which(name, path=SASS_PATH) for name in ("cuobjdump", "nvdisasm"))
SCALE = '#include "factor.h"\n' + SMALL.replace("2.0f", "FACTOR")
FACTOR = "#define FACTOR 3.0f\n"
# The stand-in for the driver knows kernels by these names.
TESTED = """
// smoke: {0}
//   block 64
//   arg out i32[64] output
//   expect out sequence 0 1
extern "C" __global__ void {0}(int *out) {{ out[threadIdx.x] = threadIdx.x; }}
"""
SLOW = {"output": "cubin", "report": False, "flags": ["-Xptxas=sleep:100"]}
PTX_ONLY = {"output": "ptx", "report": False}
teams = itertools.count()


@pytest.fixture(scope="module")
def pool(tmp_path_factory, fake_driver):
    with Farm(tmp_path_factory.mktemp("api")) as farm:
        farm.worker = farm.add_worker(env=clean_env(LD_LIBRARY_PATH=fake_driver))
        yield farm


@pytest.fixture
def join(pool):
    return pool.token("client", "--team", f"callers-{next(teams)}")


@pytest.fixture
def caller(pool, join):
    return Caller(pool, join)


def add_slow_worker(farm, fake_nvcc):
    return farm.add_worker(env=clean_env(PATH=f"{fake_nvcc.parent}:/usr/bin:/bin"))


def write_files(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        os.utime(path, (0, 0))


def run_there(folder, *command):
    """Runs the command in `folder`, under the name that a worker gives it."""
    kept = [word for name in os.listdir("/tmp") if name != "post" for word in kept_path(name)]
    bwrap = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/tmp", *kept]
    return run(
        [*bwrap, "--bind", folder, FOLDER, "--chdir", FOLDER, *command],
        check=False,
        env={"PATH": os.environ["PATH"]},
    )


def kept_path(name):
    path = Path("/tmp", name)
    is_needed = any(place.is_relative_to(path) for place in (TOOLKIT_BIN, BIN))
    return ["--bind", path, path] * is_needed


def assert_same_as_nvcc(reply, folder, files):
    assert reply["ok"] and reply["outputs"], reply
    for kind, output in reply["outputs"].items():
        write_files(folder / kind, files)
        theirs = run_there(folder / kind, TOOLKIT_BIN / "nvcc", "--keep", *output["arguments"])
        assert (theirs.returncode, theirs.stdout + theirs.stderr) == (0, reply["diagnostics"])
        assert bytes_of(output) == (folder / kind / output["name"]).read_bytes(), kind


def test_the_openapi_file_is_valid_and_served(pool):
    openapi_spec_validator.validate(OPENAPI)
    assert Caller(pool, None).send("GET", "/v1/openapi.json") == OPENAPI


RECORDING_CURL = """
set -eo pipefail
curl() {
  local record=$(mktemp -d "$RECORDS/XXXXXX")
  command curl "$@" -D "$record/head" -w '%{stderr}%{method} %{url}' 2>"$record/request" |
    tee "$record/body"
}
"""


def test_the_manuals_examples(pool, join, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/http-api.md").read_text(), re.S)
    script = "".join(block for block in blocks if HAS_SASS or "sass" not in block)
    files = {"scale.cu": SCALE, "include/factor.h": FACTOR, "small.cu": SMALL}
    write_files(tmp_path, files | {"tested.cu": TESTED.format("right")})
    (tmp_path / "records").mkdir()
    env = clean_env(RNVCC_JOIN=join, RECORDS=tmp_path / "records")
    printed = run(["bash", "-c", RECORDING_CURL + script], cwd=tmp_path, env=env).stdout

    operations = []
    for record in (tmp_path / "records").iterdir():
        method, url = (record / "request").read_text().split()
        first_line, headers = (record / "head").read_text().split("\n", 1)
        status, body = int(first_line.split()[1]), (record / "body").read_bytes()
        path = urllib.parse.urlsplit(url).path
        if path != "/ca.pem":
            operations.append(
                check_reply(method, path, status, email.message_from_string(headers), body)
            )
            assert status < 300 and (not body or json.loads(body).get("ok", True)), body
    assert len(operations) == script.count("curl -K")
    assert set(operations) == set(
        ["listCompilers", "compile", "getCompile", "getOutput", "cancelCompile"]
    )
    assert ".target sm_90" in printed and '"passed": true' in printed
    assert printed.endswith('"done"\n"done"\n')
    assert (tmp_path / "farm.curl").stat().st_mode & 0o077 == 0

    reply = json.loads((tmp_path / "reply.json").read_text())
    assert_same_as_nvcc(reply, tmp_path / "oracle", files)
    assert (tmp_path / "scale.cubin").read_bytes() == bytes_of(reply["outputs"]["cubin"])
    assert (tmp_path / "small.o").read_bytes().startswith(b"\x7fELF")
    if HAS_SASS:
        write_files(tmp_path / "sass", files)
        run_there(tmp_path / "sass", TOOLKIT_BIN / "nvcc", "-fatbin", "-arch=sm_90", "small.cu")
        env = clean_env(PATH=SASS_PATH)
        sass = run(["cuobjdump", "-sass", "small.fatbin"], cwd=tmp_path / "sass", env=env).stdout
        assert "EXIT" in sass and sass in printed


def flag_set(*flags, long=True):
    return pytest.param(flags, id=" ".join(flags), marks=[pytest.mark.long] * long)


@pytest.mark.parametrize(
    "flags",
    [
        flag_set("-O2", "-lineinfo", "-Xcompiler", "-Wall", long=False),
        flag_set("-G", "-g"),
        flag_set("-dc"),
        flag_set("-dc", "-dlto"),
        flag_set("-lineinfo", "--source-in-ptx"),
        flag_set("-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=sm_90"),
        flag_set("-Xcompiler", "-fstack-usage"),
        flag_set("--keep", "-MD", "-std=c++20"),
    ],
)
def test_an_object_has_nvccs_bytes_and_messages(caller, tmp_path, flags):
    """Both the front end and the host compiler warn, and the second takes another round."""
    source = SCALE + "int noisy(int a, unsigned b) { int unused; return a < b; }\n"
    files = {"src/a b<i>.cu": source, "inc/factor.h": FACTOR}
    reply = caller.post(
        source, name="src/a b<i>.cu", files={"inc/factor.h": FACTOR}, flags=[*flags, "-Iinc"]
    )
    assert "unused" in reply["diagnostics"] and reply["stages_run"]["cicc"]
    assert_same_as_nvcc(reply, tmp_path, files)
    assert {kernel["name"] for kernel in reply["report"]["kernels"]} == {"scale(float*)"}


@pytest.mark.long
def test_a_step_that_cannot_travel_runs_beside_the_files(pool, caller, tmp_path):
    source, others = SMALL + 'asm(".incbin \\"data.txt\\"");', {"data.txt": "the payload"}
    reply = caller.post(source, files=others, report=False)
    assert_same_as_nvcc(reply, tmp_path, others | {"kernel.cu": source})
    assert b"the payload" in bytes_of(reply["outputs"]["object"])
    assert [job["end"] for job in pool.server.events("job") if job["job"] == reply["id"]] == [
        "done"
    ]


def test_the_report_is_rnvccs_and_a_repeat_runs_nothing(pool, join, caller, new_client):
    source = """__global__ void __launch_bounds__(1024, 2) spill(float *v) {
        float a[64];
        _Pragma("unroll") for (int i = 0; i < 64; i++) a[i] = ((volatile float *)v)[i];
        _Pragma("unroll") for (int i = 0; i < 64; i++) ((volatile float *)v)[i] = a[63 - i];
    }"""
    order = {"output": "cubin", "flags": "-arch=sm_80"}
    first = caller.post(source, **order)
    assert first["stages_run"] == {"front": 2, "cicc": 1, "ptxas": 2, "fatbinary": 1}
    assert first["report"]["kernels"][0]["spill_store_bytes"] > 0
    client = new_client(join)
    client.write("kernel.cu", source)
    theirs = client.rnvcc("report", "kernel.cu", "-arch=sm_80", "--json").stdout
    assert first["report"] == json.loads(theirs)

    stages = pool.status()["stages_run"]
    as_form = form(("flags", "-arch=sm_80"), ("output", "cubin\r\n"), ("source", source))
    again = caller.send("POST", "/v1/compiles", *as_form)
    assert again["cached"] and pool.status()["stages_run"] == stages
    assert (again["outputs"], again["report"]) == (first["outputs"], first["report"])
    remarked = caller.post(source + " // a remark", **order)
    assert remarked["stages_run"] == {"front": 2}
    ends = {entry["job"]: entry["end"] for entry in pool.server.events("job")}
    assert (ends[first["id"]], ends[again["id"]]) == ("done", "cached")


def test_an_edited_header_and_the_clock_are_never_stale(caller):
    def ptx(value):
        source = '#include "v.h"\n__device__ char value[] = V;'
        return caller.post(source, files={"v.h": f"#define V {value}"}, **PTX_ONLY)

    assert "{65}" in ptx('{"A"[0]}')["outputs"]["ptx"]["text"]
    first = ptx("__TIME__")["outputs"]
    assert "{65}" not in first["ptx"]["text"]
    wait_until(lambda: ptx("__TIME__")["outputs"] != first)


@pytest.mark.parametrize(
    "source, flag",
    [
        ("__global__ void k() { nope(); }", "-w"),
        ('#include "absent.h"', "-w"),
        (SMALL, "--no-such-flag"),
    ],
    ids=["source", "preprocessor", "flag"],
)
def test_a_failed_compile_has_nvccs_words(caller, tmp_path, source, flag):
    reply = caller.post(source, flags=[flag], output="ptx", accept=RAW, status=422)
    write_files(tmp_path, {"kernel.cu": source})
    theirs = run_there(tmp_path, TOOLKIT_BIN / "nvcc", "--keep", "-ptx", flag, "kernel.cu")
    assert (reply["exit_status"], reply["diagnostics"]) == (theirs.returncode, theirs.stderr)
    assert not reply["ok"] and not reply["outputs"] and "report" not in reply


def test_flags_that_compile_nothing_are_no_success(caller):
    reply = caller.post(SMALL, flags=["--version"])
    assert not reply["ok"] and "nvcc writes no 'kernel.o'" in reply["diagnostics"]


def test_files_arrive_as_they_were_saved(caller, tmp_path):
    """Among them one that ends, and one that begins, at every edge of the form reader's buffer."""
    files = {f"pad/{size}.h": b"//" + b"\r" * size for size in range(16200, 16400, 7)}
    files |= {"empty.h": b"", "latin.h": b"// \xe9\r\n#define N 5\r\n", "ü/x.h": b"\xef\xbb\xbf"}
    includes = "".join(f'#include "{name}"\r\n' for name in files)
    source = f"\ufeff{includes}__global__ void k(int *p) {{ *p = N; }}\r\n".encode()
    fields = [("file", data, name) for name, data in files.items()]
    fields += [("source", source, "./k.cu"), ("output", "ptx"), ("report", "False")]
    reply = caller.send("POST", "/v1/compiles", *form(*fields, ("flags", "-w")))
    assert_same_as_nvcc(reply, tmp_path, files | {"k.cu": source})

    def encoded(data):
        return {"base64": base64.encodebytes(data).decode()}

    others = {name: encoded(data) for name, data in reversed(files.items())}
    order = {"source": encoded(source), "name": "k.cu", "files": others, "flags": "-w"} | PTX_ONLY
    assert caller.send("POST", "/v1/compiles", ("\ufeff" + json.dumps(order)).encode())["cached"]


def test_a_compile_sees_none_of_the_workers_files(pool, caller, tmp_path):
    write_files(tmp_path, {"private.h": ""})
    hidden = [tmp_path / "private.h", pool.data / "ca.pem", pool.worker.log, Path("/etc/passwd")]
    assert all(path.exists() for path in hidden)
    source = "".join(f'#if __has_include("{path}")\n#error {path}\n#endif\n' for path in hidden)
    source += "#if __has_include(<cuda_runtime.h>)\n#error only this\n#endif\n"
    said = caller.post(source, **PTX_ONLY)["diagnostics"]
    assert re.findall(r"error: #error (.*)", said) == ["only this"]


def as_json(**fields):
    return json.dumps({"source": ""} | fields), JSON


BAD_POSTS = {
    "no source": (form(("flags", "-O2")), 400, "give a 'source'"),
    "two sources": (form(("source", "a", "a.cu"), ("source", "b", "b.cu")), 400, "one 'source'"),
    "unknown field": (as_json(ouput="ptx"), 400, "no field 'ouput'"),
    "unknown output": (as_json(output="exe"), 400, "not 'exe'"),
    "switch": (as_json(smoke="maybe"), 400, "true or false"),
    "type": (as_json(flags=3), 400, "wrong type"),
    "wait": (as_json(wait=-1), 400, "0 to 3600"),
    "gpu alone": (as_json(gpu="sm_90"), 400, "need 'smoke'"),
    "base64": (as_json(source={"base64": "a-b_"}), 400, "base64"),
    "parent": (as_json(files={"a/../../b.h": ""}), 400, "relative path"),
    "absolute": (as_json(name="/usr/include/a.cu"), 400, "relative path"),
    "newline": (as_json(name="a\nb.cu"), 400, "control"),
    "dash": (as_json(name="-o.cu"), 400, "for a flag"),
    "file and folder": (as_json(files={"a": "", "a/b": ""}), 400, "the name 'a'"),
    "nameless file": (form(("source", "a"), ("file", "b")), 400, "needs a name"),
    "NUL": (form(("source", "a"), ("flags", "-\0O\0")), 400, "NUL"),
    "cut form": ((form(("source", SMALL))[0][:-30], form()[1]), 400, "cut off"),
    "cut JSON": (('{"source": "', JSON), 400, "malformed"),
    "no object": (("[]", JSON), 400, "JSON object"),
    "plain text": ((SMALL, "text/plain"), 400, "multipart/form-data"),
    "long name": (as_json(name="a" * 256), 413, "255 bytes"),
    "many files": (as_json(files={f"{n}.h": "" for n in range(4096)}), 413, "limit of 4096"),
    "many flags": (as_json(flags=["-DA=" + "1" * 1020] * 64), 413, "64 KiB"),
    "deep JSON": (("[" * 100000, JSON), 413, "3 levels"),
    "wide JSON": (("[" + "0," * 40000 + "0]", JSON), 413, "32768 values"),
    "toolkit": (as_json(toolkit="1"), 503, "no worker has CUDA 1; the farm has"),
}


def test_a_bad_post_is_refused_by_its_cause(pool, caller):
    stages = pool.status()["stages_run"]
    for name, (body, status, words) in BAD_POSTS.items():
        error = caller.send("POST", "/v1/compiles", *body, status=status)["error"]
        assert words in error["message"], name
        assert error["code"] == {400: "invalid", 413: "limit", 503: "no-worker"}[status]
    assert "one output" in str(caller.post("", output=["ptx", "cubin"], accept=RAW, status=400))
    caller.headers["Content-Length"] = str((32 << 20) + 1)
    assert "32 MiB" in caller.send("POST", "/v1/compiles", status=413)["error"]["message"]
    assert pool.status()["stages_run"] == stages


def test_rights(pool, caller):
    assert Caller(pool, None).post(SMALL, status=401)["error"]["code"] == "token"
    assert Caller(pool, pool.token("worker")).post(SMALL, status=403)
    no_gpu = Caller(pool, pool.token("client", "--no-gpu"))
    assert "GPUs" in no_gpu.post(SMALL, smoke=True, status=403)["error"]["message"]

    ours = caller.post(SMALL, wait=300, **PTX_ONLY)
    assert caller.show(ours, "/ptx") == bytes_of(ours["outputs"]["ptx"])
    assert caller.show(ours, "/cubin", status=404)
    assert caller.cancel(ours) == ours
    assert no_gpu.show(ours, status=404) == no_gpu.cancel(ours, status=404)
    assert no_gpu.show(ours, "/ptx", status=404)["error"]["code"] == "not-found"
    assert not no_gpu.post(SMALL, **PTX_ONLY)["cached"]


def test_smoke_tests_run_each_time_and_go_on_after_a_fault(caller):
    source = TESTED.format("illegal") + TESTED.format("right")
    first, again = (caller.post(source, smoke=True, gpu="sm_86", **PTX_ONLY) for _ in range(2))
    for reply in first, again:
        tests = [(test["kernel"], test["cause"]) for test in reply["smoke"]["tests"]]
        assert tests == [("illegal", "cuda-error"), ("right", None)]
        assert not reply["ok"] and reply["exit_status"] == 0 and reply["stages_run"]["smoke"] == 2
    assert "cicc" not in again["stages_run"]


def test_an_object_is_compiled_once_over_all_rounds(caller):
    reply = caller.post(TESTED.format("right"), smoke=True, gpu="sm_86", report=False)
    assert reply["ok"] and reply["stages_run"]["front"] == 3, reply["stages_run"]


def test_a_wrong_description_is_no_pass(caller):
    reply = caller.post(
        SMALL, files={"kernel.smoke": "smoke: scale\nblok 1"}, smoke=True, **PTX_ONLY
    )
    assert not reply["ok"] and "kernel.smoke:2" in reply["smoke_error"]


def test_a_farm_says_what_it_lacks(own_farm):
    caller = Caller(own_farm, own_farm.token("client"))
    env = clean_env(PATH=f"{TOOLKIT_BIN}:/usr/bin:/bin")
    own_farm.add_worker("--own-tools-only", env=env)
    assert caller.send("GET", "/v1/compilers")["toolkits"] == []
    assert "no worker takes" in caller.post(SMALL, status=503)["error"]["message"]
    own_farm.add_worker(env=env)
    offer = caller.send("GET", "/v1/compilers")
    assert f"V{offer['toolkits'][0]['version']}\n" in run([NVCC, "--version"]).stdout
    assert offer["toolkits"][0]["sass"] == bool(shutil.which("cuobjdump", path=env["PATH"]))
    if not offer["toolkits"][0]["sass"]:
        assert "cuobjdump" in caller.post(SMALL, output="sass", status=503)["error"]["message"]
    if not offer["gpus"]:
        assert "GPU" in caller.post(SMALL, smoke=True, status=503)["error"]["message"]


def stages_ended(worker, tool):
    return [entry["end"] for entry in worker.events("stage") if entry["tool"] == tool]


def wait_for_ptxas(farm, worker):
    """With cicc done, only ptxas can keep a slot, and a second look shows that it is not cicc's."""
    wait_until(lambda: stages_ended(worker, "cicc") and farm.busy() and farm.busy(), 60)


def test_any_server_polls_cancels_and_takes_over(tmp_path, fake_nvcc):
    with Farm(tmp_path, "--drain-seconds", "0", shared=True) as farm:
        worker, join = add_slow_worker(farm, fake_nvcc), farm.token("client")
        first, second = Caller(farm, join), Caller(farm, join, server=1)
        slow = first.post(SMALL, wait=0, status=202, **SLOW)
        wait_for_ptxas(farm, worker)
        assert second.show(slow, "/cubin", status=202)["state"] == "running"
        assert second.cancel(slow)["state"] == first.show(slow)["state"] == "cancelled"
        assert wait_until(lambda: stages_ended(worker, "ptxas")) == ["cancelled"]
        assert second.show(slow, "/cubin", status=422)["error"]["code"] == "cancelled"

        orphan = first.post(SMALL + "int other;", wait=0, status=202, **PTX_ONLY)
        farm.server.stop()
        assert second.show(orphan, "?wait=120")["ok"]
        assert b".entry" in second.show(orphan, "/ptx")


@pytest.mark.long
def test_a_compile_outlasts_a_crash_of_its_server(tmp_path, fake_nvcc):
    with Farm(tmp_path, shared=True) as farm:
        worker, join = add_slow_worker(farm, fake_nvcc), farm.token("client")
        order = SLOW | {"flags": ["-Xptxas=sleep:5"]}
        slow = Caller(farm, join).post(SMALL, wait=0, status=202, **order)
        wait_for_ptxas(farm, worker)
        farm.server.kill()
        reply = Caller(farm, join, server=1).show(slow, "?wait=200")
        assert reply["diagnostics"] == "sleep worked\n" and "cicc" not in reply["stages_run"]


def test_past_its_quota_a_kept_compile_waits_and_another_is_refused(own_farm, fake_nvcc):
    worker = add_slow_worker(own_farm, fake_nvcc)
    caller = Caller(own_farm, own_farm.token("client", "--jobs", "1"))
    slow = caller.post(SMALL, wait=0, status=202, **SLOW)
    wait_for_ptxas(own_farm, worker)
    assert caller.post(SMALL, status=429, **PTX_ONLY)["error"]["code"] == "busy"
    waiting = caller.post(SMALL, wait=1, status=202, **PTX_ONLY)
    caller.cancel(slow)
    assert caller.show(waiting, "?wait=120")["ok"]


def test_hanging_up_cancels_and_kept_compiles_have_a_limit(own_farm, fake_nvcc):
    worker, join = add_slow_worker(own_farm, fake_nvcc), own_farm.token("client")
    impatient, caller = Caller(own_farm, join), Caller(own_farm, join)
    impatient.start("POST", "/v1/compiles", json.dumps({"source": SMALL} | SLOW))
    wait_for_ptxas(own_farm, worker)
    impatient.connection.close()
    assert wait_until(lambda: stages_ended(worker, "ptxas")) == ["cancelled"]

    kept = [caller.post(SMALL, wait=0, status=202, **SLOW) for _ in range(256)]
    assert "256" in caller.post(SMALL, wait=0, status=429, **SLOW)["error"]["message"]
    for compile in kept:
        assert caller.cancel(compile)["state"] == "cancelled"
    wait_until(lambda: not own_farm.status()["jobs"] and not own_farm.busy())
    assert caller.cancel(caller.post(SMALL, wait=0, status=202, **SLOW))


def test_a_compile_outlasts_the_workers_that_it_began_on(own_farm, fake_nvcc):
    """The second worker has the same release, but another ptxas."""
    caller, old = Caller(own_farm, own_farm.token("client")), add_slow_worker(own_farm, fake_nvcc)
    slow = caller.post(SMALL, wait=0, status=202, **SLOW)
    wait_for_ptxas(own_farm, old)
    own_farm.add_worker()
    old.process.terminate()
    wait_until(lambda: "draining" in [worker["state"] for worker in own_farm.status()["workers"]])
    old.stop()
    assert "sleep:100" in caller.show(slow, "?wait=120")["diagnostics"]


def test_evicted_blobs_are_made_again_and_a_distrusted_worker_is_not_believed(tmp_path):
    with Farm(tmp_path, shared=False) as farm:
        worker = farm.add_worker()
        caller = Caller(farm, farm.token("client"))
        first = caller.post(SMALL, wait=300, **PTX_ONLY)
        blobs = [path for path in farm.data.glob("cache/*/*/blobs/*/*") if path.is_file()]
        # The PTX and the preprocessed text, but no result that names them.
        for path in blobs:
            if path.name == first["outputs"]["ptx"]["sha256"] or path.stat().st_size > 100000:
                path.unlink()
        assert "left the cache" in caller.show(first, status=404)["error"]["message"]
        again = caller.post(SMALL, **PTX_ONLY)
        assert again["outputs"] == first["outputs"] and again["stages_run"]["cicc"] == 1
        assert caller.post(SMALL, **PTX_ONLY)["cached"]

        farm.add_worker()
        worker.stop()
        farm.servers[0].tokens("revoke", "--name", worker.name, "--drop-results")
        assert caller.post(SMALL, **PTX_ONLY)["stages_run"]["cicc"] == 1
