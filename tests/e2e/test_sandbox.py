"""Both sandboxes keep the same promises, and give the same bytes."""

import contextlib
import ctypes
import errno
import os
import shutil
import signal
import socket
import tempfile
from pathlib import Path

import pytest

from harness import (
    BIN,
    KERNELS,
    ROOT,
    SMALL,
    THREE_ARCHS,
    Farm,
    clean_env,
    files_in,
    run,
    wait_until,
)
from posting import Caller, bytes_of

HERE = Path(__file__).parent
CLONE_NEWUSER = 0x10000000
# What a worker might want, and some release of Docker refuses by default.
REFUSED = "unshare setns mount umount2 pivot_root kcmp pidfd_getfd process_vm_readv \
    process_vm_writev"


def enter_container():
    """Puts this process under a seccomp filter like a container's."""
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(library.seccomp_init(0x7FFF0000))

    def refuse(name, error, *conditions):
        number = library.seccomp_syscall_resolve_name(name.encode())
        words = (ctypes.c_uint64 * 3)(*conditions)
        count = len(conditions) // 3
        assert library.seccomp_rule_add_array(rules, 0x50000 | error, number, count, words) == 0

    for name in REFUSED.split():
        refuse(name, errno.EPERM)
    refuse("clone3", errno.ENOSYS)
    first_argument_has = 7 << 32
    refuse("clone", errno.EPERM, first_argument_has, CLONE_NEWUSER, CLONE_NEWUSER)
    assert library.seccomp_load(rules) == 0


def build(folder, source, *flags):
    run(["gcc", "-D_GNU_SOURCE", *flags, HERE / source, "-o", folder / Path(source).stem])
    return folder / Path(source).stem


@pytest.fixture(scope="module")
def with_abi(tmp_path_factory):
    library = build(tmp_path_factory.mktemp("abi"), "older_landlock.c", "-shared", "-fPIC")
    late_asan = "verify_asan_link_order=0"
    return lambda abi: {"LD_PRELOAD": library, "LANDLOCK_ABI": abi, "ASAN_OPTIONS": late_asan}


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    return build(tmp_path_factory.mktemp("probe"), "fake_ptxas.c")


@pytest.fixture(scope="module")
def pools(tmp_path_factory, fake_driver, with_abi):
    """Gives a farm whose one worker has GPUs and the named sandbox."""
    made = {}

    def pool(name):
        if name not in made:
            farm = made[name] = stack.enter_context(Farm(tmp_path_factory.mktemp(name)))
            older = with_abi(1) if name == "landlock-abi-1" else {}
            farm.worker = farm.add_worker(
                env=clean_env(LD_LIBRARY_PATH=fake_driver, **older),
                preexec_fn=None if name == "bubblewrap" else enter_container,
                pass_fds=[passed],
            )
            farm.worker.passed = passed
            assert farm.worker.events("sandbox")[0]["kind"] == name.split("-")[0]
        return made[name]

    with contextlib.ExitStack() as stack:
        passed = stack.enter_context(tempfile.TemporaryFile()).fileno()
        yield pool


@pytest.fixture
def user_of(pools, new_client, request):
    team = f"team-{abs(hash(request.node.name))}"
    return lambda name, **more: new_client(pools(name).token("client", "--team", team), **more)


EVERY_SANDBOX = pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock", "landlock-abi-1"])


def test_a_worker_offers_mounts_only_if_it_has_them(pools):
    assert "mounts" in pools("bubblewrap").status()["workers"][0]["traits"]
    assert "mounts" not in pools("landlock").status()["workers"][0]["traits"]
    assert "user namespaces" in pools("landlock").worker.events("sandbox")[0]["passed_over"]


def test_a_worker_with_no_sandbox_says_how_to_mend_each(pools, with_abi, tmp_path):
    def refusal(choice, **env):
        env = clean_env(RNVCC_JOIN=pools("landlock").token("worker"), **env)
        command = [BIN / "rnvcc-worker", "--data", tmp_path, "--sandbox", choice]
        done = run(command, env=env, check=False, preexec_fn=enter_container, timeout=60)
        assert done.returncode
        return done.stderr

    said = refusal("auto", **with_abi(0))
    assert "user namespaces" in said and "boot option lsm=" in said
    assert "install the package bubblewrap" in refusal("bubblewrap", PATH="/nonexistent")
    assert "Landlock" not in refusal("bubblewrap")
    assert "bubblewrap" not in refusal("landlock", **with_abi(0))
    assert "takes auto, bubblewrap or landlock, not 'chroot'" in refusal("chroot")


NOISY = """#include "inner/scale.cuh"
__global__ void idle() { int unused; }
int count(int spare) { int never; return 1; }
"""


@pytest.mark.parametrize(
    "flags",
    [
        ["-c", "-O2", "-lineinfo", "-Xcompiler=-Wall,-Wextra", "-Xptxas=-v"],
        ["-c", "-g", "-G", "--source-in-ptx"],
        *(
            pytest.param(flags, marks=pytest.mark.long)
            for flags in [
                ["-c", *THREE_ARCHS],
                ["-dc", "-dlto"],
                ["-fatbin", "-G"],
                ["-c", "-g", "-ccbin", "clang++", "-Xcompiler=-Wall"],
                ["-c", "-Werror=all-warnings"],
            ]
        ),
    ],
    ids=" ".join,
)
def test_landlock_gives_the_bytes_and_messages_of_nvcc(user_of, flags):
    client = user_of("landlock", LC_ALL="C.UTF-8")
    client.write("inner/scale.cuh", SMALL)
    client.write("unit.cu", NOISY)
    assert "unused" in client.same_as_nvcc(*flags, "unit.cu").stderr


def test_both_sandboxes_give_one_object_where_nvcc_has_a_choice(user_of, tmp_path):
    (tmp_path / "real/deep").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "real/deep")
    (tmp_path / "real/unit.cu").write_text("static __global__ void nameless() {}\n")
    objects = set()
    for sandbox in ("bubblewrap", "landlock"):
        client = user_of(sandbox, folder=tmp_path / "link", PWD=tmp_path / "link")
        client.rnvcc("-dc", "-g", "-lineinfo", "../unit.cu")
        assert client.stats()["calls"] == {"remote": 1}
        objects.add(client.read("unit.o"))
    assert len(objects) == 1 and bytes(tmp_path / "link") in objects.pop()


def test_both_sandboxes_answer_a_post_alike(pools):
    objects = set()
    for farm in map(pools, ("bubblewrap", "landlock")):
        reply = Caller(farm, farm.token("client")).post(SMALL, output="cubin", flags=["-lineinfo"])
        objects.add(bytes_of(reply["outputs"]["cubin"]))
    assert len(objects) == 1 and objects.pop().startswith(b"\x7fELF")


def as_stage(client, fake_nvcc, actions, **options):
    client.write("unit.cu", SMALL)
    return client.run(fake_nvcc, "-cubin", "unit.cu", "-Xptxas", ",".join(actions), **options)


def outcomes(done, actions):
    said = [line.split() for line in done.stdout.splitlines()]
    said = [words[1] for words in said if words[-1] in ("worked", "failed")]
    assert len(said) == len(actions), done.stdout
    return dict(zip(actions, said))


@pytest.fixture
def outside(tmp_path):
    """Actions on a file and on sockets of the test's own, which all work with no sandbox."""
    planted = tmp_path / "planted"
    planted.write_text("secret")
    with contextlib.ExitStack() as stack, tempfile.TemporaryDirectory() as short:
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        actions = [f"connect:{server.getsockname()[1]}"]
        for action, kind, name in [
            ("call", socket.SOCK_STREAM, f"{short}/stream"),
            ("call", socket.SOCK_STREAM, f"@{short}"),
            ("post", socket.SOCK_DGRAM, f"{short}/datagram"),
        ]:
            listener = stack.enter_context(socket.socket(socket.AF_UNIX, kind))
            listener.bind(name.replace("@", "\0"))
            if kind == socket.SOCK_STREAM:
                listener.listen()
            actions.append(f"{action}:{name}")
        deeds = ["read", "look", "change", "own", "touch", "empty", "link", "create"]
        yield [*actions, *(f"{deed}:{planted}" for deed in deeds), f"read:{'../' * 20}{planted}"]


def test_the_actions_work_with_no_sandbox(new_client, probe, outside):
    actions = [*outside, *(f"{deed}:{os.getpid()}" for deed in ("signal", "limit", "notify"))]
    assert set(outcomes(new_client().run(probe, *actions), actions).values()) == {"worked"}


@EVERY_SANDBOX
@pytest.mark.parametrize("job", ["compile", "run"])
def test_a_job_reaches_nothing_outside(pools, user_of, request, probe, outside, sandbox, job):
    worker, client = pools(sandbox).worker, user_of(sandbox)
    fake_nvcc = job == "compile" and request.getfixturevalue("fake_nvcc")
    tool = fake_nvcc.with_name("ptxas") if fake_nvcc else probe
    pid = worker.process.pid
    actions = [
        *(f"inherited:{fd}" for fd in [*range(3, 32), worker.passed]),
        *outside,
        *(f"{deed}:{pid}" for deed in ("signal", "trace", "limit", "notify")),
        *(f"read:/proc/{pid}/{name}" for name in ("environ", "cmdline", f"root{worker.log}")),
        *(f"look:{worker.data}/{name}" for name in ("lock", "jobs", "cache")),
        f"read:/proc/self/root{worker.log}",
        "read:pointer",
        "variable:RNVCC_JOIN",
        # The tool is a hard link into the worker's store.
        *(f"{deed}:{tool}" for deed in ("change", "own", "touch", "label", "empty", "create")),
        *(f"{deed}:{tool}" for deed in ("link", "move", "remove")),
        "change:/proc/self/exe",
    ]
    if job == "compile" or sandbox != "bubblewrap":
        actions.append("unshare:")
    actions = [f"point:{worker.log}", *actions, "remove:pointer"]
    if job == "compile":
        done = as_stage(client, fake_nvcc, actions)
        assert client.stats()["calls"] == {"remote": 1}
    else:
        done = client.rnvcc("run", probe, *actions)
    worked = [action for action, end in outcomes(done, actions).items() if end == "worked"]
    assert worked == [f"point:{worker.log}", "remove:pointer"]


@EVERY_SANDBOX
def test_a_job_has_the_use_of_its_own_things(user_of, probe, sandbox):
    client = user_of(sandbox)
    actions = (
        "folder:sub enter:sub who: create:file change:file touch:file empty:file move:file "
        "point:../sub/moved resolve:pointer link:moved remove:moved listen:socket call:socket "
        "listen:@name call:@name create:/dev/shm/shared create:/dev/null read:/proc/self/status "
        f"pipe:fifo resolve:/proc/self/exe raise:{signal.SIGWINCH:d} spawn:{probe}"
    ).split()
    done = client.rnvcc("run", probe, *actions)
    assert set(outcomes(done, [*actions, "who: in the child"]).values()) == {"worked"}
    shown = [line for line in done.stdout.splitlines() if not line.endswith("worked")]
    where = f"on rnvcc in {client.dir}/sub"
    assert shown == [where, f"{client.dir}/sub/moved", str(probe), where]


@pytest.mark.parametrize("flags", [["-static"], ["-no-pie"]], ids="".join)
def test_landlock_runs_other_kinds_of_program(user_of, tmp_path, flags):
    client = user_of("landlock")
    program = build(tmp_path, "fake_ptxas.c", *flags)
    done = client.rnvcc("run", program, "who:", f"read:{__file__}")
    assert done.stdout == f"on rnvcc in {client.dir}\nwho worked\nread failed\n"
    killed = client.rnvcc("run", program, f"raise:{signal.SIGTERM:d}", check=False)
    assert killed.returncode == 128 + signal.SIGTERM


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_a_compiler_has_one_process_id_everywhere(user_of, fake_nvcc, sandbox):
    done = as_stage(user_of(sandbox), fake_nvcc, ["pid:", f"raise:{signal.SIGWINCH:d}"])
    assert done.stdout == "process 2\npid worked\nraise worked\n"


def test_a_smoke_test_runs_under_landlock(pools, user_of):
    client = user_of("landlock")
    shutil.copy(ROOT / "tests/kernels/faulty.cu", client.dir)
    test = "smoke: {}\nblock 64\narg out i32[64] output\nexpect out sequence 0 1\n"
    client.write("faulty.smoke", test.format("illegal") + test.format("right"))
    done = client.rnvcc("smoke", "faulty.cu", check=False)
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in done.stdout and "PASS right" in done.stdout
    assert not pools("landlock").worker.events("gpu-withdrawn")


def processes_with(word):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            words = path.read_bytes().split(b"\0")
            if word.encode() in words and words[0].endswith(b"fake_ptxas"):
                found.append(int(path.parent.name))
    return found


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


@pytest.mark.parametrize("end", ["exit", "timeout", "warden killed", "worker killed"])
def test_no_process_outlives_its_job(pools, new_client, fake_driver, probe, tmp_path, end):
    with contextlib.ExitStack() as stack:
        farm = pools("landlock")
        if end == "worker killed":
            farm = stack.enter_context(Farm(tmp_path / "farm"))
            env = clean_env(LD_LIBRARY_PATH=fake_driver)
            farm.worker = farm.add_worker("--sandbox", "landlock", env=env)
        client = new_client(farm.token("client"))
        mark = f"variable:{tmp_path}"
        seconds = {"exit": (60, 1), "timeout": (2, 300)}.get(end, (300, 300))
        command = ["--timeout", seconds[0], probe, "leave:300", f"sleep:{seconds[1]}", mark]
        job = stack.enter_context(client.start("run", *command))
        stack.callback(job.kill)
        # The tool ends each word that it has acted on at its colon, and has not reached the mark.
        both = wait_until(lambda: len(found := processes_with(mark)) == 2 and found)
        if end == "warden killed":
            (warden,) = {parent_of(pid) for pid in both} - set(both)
            assert parent_of(warden) == farm.worker.process.pid
            os.kill(warden, signal.SIGKILL)
        if end == "worker killed":
            farm.worker.kill()
        else:
            assert job.wait(60) == {"exit": 0, "timeout": 124}.get(end, 125)
        wait_until(lambda: not processes_with(mark))


def test_limits_hold_under_landlock(new_client, own_farm, fake_nvcc):
    own_farm.add_worker("--sandbox", "landlock", "--memory", "400M", "--stage-disk", "20M")
    client = new_client(own_farm.token("client"))
    for actions, words in [
        (["hold:500", "sleep:30"], "limit of 400 MiB of memory"),
        (["print:40"], "limit of 16 MiB of messages"),
        (["write:40"], "ended abnormally"),
        (["fork:300", "sleep:30"], "limit of 256 processes"),
    ]:
        done = as_stage(client, fake_nvcc, actions, check=False)
        assert done.returncode == 1 and words in done.stderr
    client.same_as_nvcc("-cubin", "unit.cu")


@pytest.mark.skipif(os.geteuid() != 0, reason="every other test shows this")
def test_landlock_needs_no_root(new_client, tmp_path):
    with tempfile.TemporaryDirectory() as home, Farm(tmp_path / "farm") as farm:
        os.chown(home, 65534, 65534)
        shutil.copy(BIN / "rnvcc-warden", home)
        worker = farm.add_worker(
            program=shutil.copy(BIN / "rnvcc-worker", home),
            data=Path(home, "data"),
            user=65534,
            group=65534,
            cwd=home,
            preexec_fn=enter_container,
        )
        assert worker.events("sandbox")[0]["kind"] == "landlock"
        client = new_client(farm.token("client"))
        client.write("unit.cu", SMALL)
        client.same_as_nvcc("-c", "unit.cu")


@pytest.mark.gpu
@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_a_real_gpu_works_in_each_sandbox(new_client, own_farm, sandbox):
    own_farm.add_worker("--sandbox", sandbox)
    join, source = own_farm.token("client"), KERNELS / "vector_add.cu"
    client = new_client(join)
    for options in ([], ["--sanitize", "memcheck"]):
        assert "PASS" in client.rnvcc("smoke", source, *options).stdout
    client.rnvcc("-arch=native", KERNELS / "corpus/sort.cu", "-o", "sort")
    assert client.rnvcc("run", "./sort").stdout == "ok\n"
    for fields in ({}, {"sanitize": "memcheck"}):
        reply = Caller(own_farm, join).post(source.read_text(), smoke=True, **fields)
        assert reply["ok"] and reply["smoke"]["tests"], reply


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_a_stage_finds_nothing_of_the_one_before(pools, user_of, fake_nvcc, sandbox):
    client, jobs = user_of(sandbox), pools(sandbox).worker.data / "jobs"

    def idle_roots():
        with contextlib.suppress(OSError):
            roots = [
                root
                for root in jobs.iterdir()
                if (root / client.dir.parent.relative_to("/")).exists()
            ]
            return not any(files_in(root) for root in roots) and set(roots)

    litter = ["folder:sub", "folder:/.rnvcc/tmp/sub", "create:/.rnvcc/tmp/sub/file"]
    assert set(outcomes(as_stage(client, fake_nvcc, litter), litter).values()) == {"worked"}
    kept = wait_until(idle_roots)
    looks = ["look:sub", "look:/.rnvcc/tmp/sub"]
    assert set(outcomes(as_stage(client, fake_nvcc, looks), looks).values()) == {"failed"}
    assert client.stats()["calls"] == {"remote": 2}
    assert wait_until(idle_roots) == kept
