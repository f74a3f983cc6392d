"""What is reused, what runs again, and that nothing stale ever comes back."""

import os
import shutil
import signal
import time

import pytest

from harness import BIN, NVCC, SMALL, STAGES, Farm, files_in, wait_until

SOURCE = """#include "value.h" // a comment
__global__ void scale(float *data) { data[threadIdx.x] *= 2.0f; }
template <class T> __global__ void shift(T *data) { data[threadIdx.x] += 5; }
int launch(float *data) { scale<<<1, 32>>>(data); shift<<<1, 1>>>(data); return VALUE + 1; }
"""
COMPILE = ["-c", "unit.cu", "-arch=sm_80", "-Iearly", "-Ilate", "-MD"]


def lay_out(client):
    client.write("unit.cu", SOURCE)
    client.write("late/value.h", "#define VALUE 1\n")
    return client


@pytest.fixture
def built(client):
    lay_out(client).rnvcc(*COMPILE)
    for name in ("unit.o", "unit.d"):
        (client.dir / name).unlink()
    return client


def ran(client, *flags, **options):
    """Checks the bytes, and gives the stages that ran."""
    return set(client.same_as_nvcc(*(flags or COMPILE), **options).stats["run"])


def test_a_hit_needs_no_farm_and_starts_no_process(new_client):
    client = lay_out(new_client())
    client.write("unit.cu", SOURCE + "int f() { int spare; return 0; }\n")
    client.same_as_nvcc(*COMPILE, route="local", reasons=["no-farm"])
    ours = client.same_as_nvcc(*COMPILE, route="cached")
    assert "spare" in ours.stderr and set(ours.files) == {"unit.o", "unit.d"}
    assert not ours.stats["run"] and set(ours.stats["reused"]) == set(STAGES)
    assert ours.stats["seconds_saved"] > 0


@pytest.mark.parametrize(
    ("old", "new", "stages"),
    [
        ("a comment", "other words", set()),
        ("*= 2.0f", "*= 3.0f; __syncthreads()", {"cudafe++", "cicc", "ptxas", "fatbinary"}),
        ("+= 5", "+= 6", {"cudafe++", "cicc", "ptxas", "fatbinary"}),
        ("VALUE + 1", "VALUE + 2", {"cudafe++", "cicc", "host"}),
    ],
    ids=["comment", "kernel", "template-kernel", "host"],
)
def test_only_what_an_edit_changes_runs_again(built, old, new, stages):
    built.write("unit.cu", SOURCE.replace(old, new))
    ours = built.same_as_nvcc(*COMPILE, route="remote" if stages else "cached")
    assert set(ours.stats["run"]) == stages | {"preprocess"}
    assert ours.stats["bytes"]["sent"] < 32000
    assert built.last_call()["miss"] == "unit.cu changed"


def test_a_ptxas_flag_reuses_cicc(built):
    assert ran(built, *COMPILE, "-Xptxas=-O1") == {"preprocess", "ptxas", "fatbinary"}
    assert built.last_call()["miss"] == "the argument -Xptxas=-O1 is new"


def test_a_cubin_after_an_object_reuses_cicc_and_ptxas(built):
    assert ran(built, "-cubin", *COMPILE[1:], route="cached") == {"preprocess"}


@pytest.mark.parametrize("flag", ["-lineinfo", "-G"])
def test_a_new_time_reruns_ptxas_under_line_information(client, flag):
    ran(lay_out(client), *COMPILE, flag)
    os.utime(client.dir / "unit.cu", (1e9, 1e9))
    # Some releases record no time, and then give the same cubin.
    assert ran(client, *COMPILE, flag) - {"fatbinary"} == {"preprocess", "ptxas"}
    assert "modification time" in client.last_call()["miss"]


def test_a_new_time_alone_is_a_hit(built):
    os.utime(built.dir / "late/value.h", (1e9, 1e9))
    assert not ran(built, route="cached")


def test_switching_between_branches_keeps_hitting(built):
    for visit, value in enumerate([2, 3, 1, 2, 3]):
        built.write("late/value.h", f"#define VALUE {value}\n")
        assert bool(ran(built, route="remote" if visit < 2 else "cached")) == (visit < 2)


def test_an_edit_with_the_same_size_and_time(built):
    header = built.dir / "late/value.h"
    before = header.stat()
    header.write_text("#define VALUE 7\n")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    ran(built)
    assert built.last_call()["miss"] == "late/value.h changed"


def test_a_shadowing_header(built):
    built.write("early/value.h", "#define VALUE 9\n")
    ran(built)
    assert built.last_call()["miss"] == "early appeared"
    (built.dir / "early/value.h").unlink()
    (built.dir / "early").rmdir()
    assert not ran(built, route="cached")


def test_a_header_that_is_only_probed(client):
    client.write("unit.cu", SMALL + '#if __has_include("extra.h")\nint extra;\n#endif\n')
    ran(client, "-c", "unit.cu")
    client.write("extra.h", "")
    ran(client, "-c", "unit.cu")
    assert client.last_call()["miss"] == "extra.h appeared"


@pytest.mark.parametrize(("name", "value"), [("PTXAS_FLAGS", "-O0"), ("CPATH", "early2")])
def test_the_environment(client, name, value):
    client.write("unit.cu", SMALL + "#if __has_include(<extra.h>)\nint extra;\n#endif\n")
    client.write("early2/extra.h", "")
    ran(client, "-c", "unit.cu")
    assert not ran(client, "-c", "unit.cu", env={"UNRELATED": "1"}, route="cached")
    ran(client, "-c", "unit.cu", env={name: value})
    assert client.last_call()["miss"] == f"the variable {name} changed"


def test_a_tool_that_changes_in_place(client):
    assembler = client.dir / "bin/as"
    assembler.parent.mkdir()
    shutil.copy(shutil.which("as"), assembler)
    client.env["PATH"] = f"{assembler.parent}:{client.env['PATH']}"
    ran(lay_out(client))
    assembler.write_bytes(assembler.read_bytes() + b"new")
    assert "host" in ran(client)
    assert client.last_call()["miss"] == f"the tool {assembler} changed"


def test_a_header_that_changes_during_the_compile(client):
    compile = lay_out(client).start(*COMPILE)
    deadline = time.monotonic() + 60
    for value in range(100, 10**9):
        client.write("late/value.h.new", f"#define VALUE {value}\n").rename(
            client.dir / "late/value.h"
        )
        time.sleep(0.005)
        if compile.poll() is not None or time.monotonic() > deadline:
            break
    assert compile.wait() == 0
    assert "changed during the compile" in client.last_call()["unrecorded"]
    assert "preprocess" in ran(client)


@pytest.mark.parametrize("with_farm", [True, False])
def test_a_file_that_only_the_assembler_reads(new_client, team_token, with_farm):
    client = new_client(team_token() if with_farm else None)
    client.write("unit.cu", SMALL + f'asm(".incbin \\"{client.dir}/blob\\"");\n')
    for content in ("first", "second"):
        client.write("blob", content)
        assert "unnamed-file" in client.same_as_nvcc("-c", "unit.cu", route=None).stats["reasons"]


def test_the_clock_is_never_recorded(client):
    client.write("unit.cu", SMALL + "const char *built = __DATE__;\n")
    client.rnvcc("-c", "unit.cu")
    assert "__DATE__" in client.last_call()["unrecorded"]
    client.stats()
    client.rnvcc("-c", "unit.cu")
    assert client.stats()["run"]["preprocess"] == 2


def test_twenty_clients_cause_one_run(new_client, own_farm, fake_nvcc, tmp_path):
    own_farm.add_worker(slots=1)
    join = own_farm.token("client")
    blocker = new_client(join).start_slow(fake_nvcc, own_farm, 300)
    clients = [new_client(join, tmp_path / "shared") for _ in range(20)]
    clients[0].write("unit.cu", SMALL)
    before, compiles = own_farm.status()["stages_run"], []
    for i, client in enumerate(clients):
        compiles.append(client.start("-ptx", "unit.cu", "-o", f"{i}.ptx"))
        wait_until(lambda: own_farm.status()["jobs"] == len(compiles) + 1)
    for cancelled in (compiles[0], blocker):
        cancelled.send_signal(signal.SIGINT)
        assert cancelled.wait() == -signal.SIGINT
    assert [compile.wait() for compile in compiles[1:]] == [0] * 19
    assert own_farm.status()["stages_run"] - before == 1
    assert sum(client.stats()["run"].get("cicc", 0) for client in clients) == 1
    clients[1].run(NVCC, "-ptx", "unit.cu")
    assert {clients[1].read(f"{i}.ptx") for i in range(1, 20)} == {clients[1].read("unit.ptx")}


@pytest.mark.parametrize("publishes", [True, False])
def test_only_a_publisher_gives_others_a_hit_without_preprocessing(
    new_client, team_token, publishes
):
    first = lay_out(new_client(team_token("--publish") if publishes else team_token()))
    ran(first)
    first.down()
    newcomer = new_client(team_token(), first.dir)
    assert ran(newcomer, route="cached") == (set() if publishes else {"preprocess"})
    same_token = new_client(first.env["RNVCC_JOIN"], first.dir)
    assert not ran(same_token, route="cached")
    first.write("late/value.h", "#define VALUE 2\n")
    assert "host" in ran(new_client(team_token(), first.dir))


def test_teams_share_nothing(new_client, farm):
    first = lay_out(new_client(farm.token("client", "--team", "red", "--publish")))
    ran(first)
    assert ran(new_client(farm.token("client", "--team", "blue"), first.dir)) == set(STAGES)


@pytest.mark.parametrize("with_farm", [True, False])
def test_base_dir_shares_results_between_checkouts(new_client, team_token, tmp_path, with_farm):
    client = new_client(team_token() if with_farm else None)
    text = SOURCE + "const char *where = __FILE__;\nint f(int unused) { int spare; return 0; }\n"
    results = []
    for root in (tmp_path / "one", tmp_path / "deeper/two"):
        client.dir = root
        lay_out(client).write("unit.cu", text)
        os.utime(root / "unit.cu", (len(results), len(results)))
        flags = [
            "-dc",
            root / "unit.cu",
            f"-I{root}/late",
            "-MD",
            "-g",
            "-lineinfo",
            "-Xcompiler=-Wall,-Wextra",
        ]
        said = client.rnvcc(*flags, env={"RNVCC_BASE_DIR": root}).stderr
        results.append((client.read("unit.o"), client.stats()["run"]))
        rules = client.read("unit.d")
        assert str(root).encode() not in client.read("unit.o")
        plain = client.run(NVCC, *flags, "-o", "plain.o", "-MT", "unit.o")
        assert (said, rules) == (plain.stderr, client.read("plain.d"))
    assert results[0][0] == results[1][0]
    assert set(results[0][1]) == set(STAGES) and not results[1][1]


def test_base_dir_gives_the_same_bytes_on_a_farm_and_off_it(new_client, team_token):
    objects = set()
    for client in (new_client(team_token()), new_client()):
        lay_out(client).rnvcc(*COMPILE, "-g", "-G", env={"RNVCC_BASE_DIR": client.dir})
        objects.add(client.read("unit.o"))
    assert len(objects) == 1


def test_base_dir_leaves_macros_alone_and_objects_linkable(client):
    client.write(
        "unit.cu",
        "static __device__ int v;\nstatic const char *use = (char *)PLACE;\n"
        "static __global__ void k() { v = 1; }\nstatic int n = printf(use);\n",
    )
    client.write("main.cpp", "int main() {}\n")
    client.env["RNVCC_BASE_DIR"] = str(client.dir)
    for name in ("a.o", "b.o"):
        client.rnvcc(
            "-w", "-dc", "unit.cu", f'-DPLACE="{client.dir}"', "-include", "stdio.h", "-o", name
        )
    client.rnvcc("a.o", "b.o", "main.cpp", "-o", "app")
    assert client.run("./app").stdout == str(client.dir) * 2


def damage(folder, how):
    for path in folder.rglob("*"):
        if (
            path.is_file()
            and 0 < path.stat().st_size < 2e6
            and not ("/blobs/" not in str(path) and how == "gone")
        ):
            content = path.read_bytes()
            path.chmod(0o700)
            if how == "gone":
                path.unlink()
            else:
                path.write_bytes(
                    content[:-1] + (b"" if how == "truncated" else bytes([content[-1] ^ 1]))
                )


@pytest.mark.parametrize("how", ["truncated", "altered", "gone"])
def test_damage_is_a_miss(new_client, own_farm, how):
    worker = own_farm.add_worker()
    client = lay_out(new_client(own_farm.token("client")))
    ran(client)
    client.down()
    for folder in (client.home, own_farm.data, worker.data):
        damage(folder / "cache/v1", how)
    if own_farm.shared:
        assert ran(client, route="cached") <= {"preprocess"}
    else:
        assert ran(client) == set(STAGES)
    assert not ran(client, route="cached")


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_the_client_evicts_what_was_used_least_recently(client):
    client.env["RNVCC_CACHE_SIZE"] = "400K"

    def needs_farm(number):
        client.write("unit.cu", f"__device__ int data[12000] = {{ {number} }};\n" + SMALL)
        client.rnvcc("-cubin", "unit.cu")
        # A few bytes may be the late answer to the record of the call before.
        return client.stats()["bytes"]["received"] > 400

    for number in range(1, 9):
        assert needs_farm(number)
        assert not needs_farm(1)
    assert size_of(client.home / "cache/v1") < 400 << 10
    assert needs_farm(2)


def test_server_and_worker_keep_to_their_limits(new_client, tmp_path):
    with Farm(tmp_path / "farm", "--cache-size", "4M") as farm:
        worker = farm.add_worker("--cache-size", "4M", slots=1)
        client = new_client(farm.token("client"))
        for number in range(5):
            client.write("unit.cu", f"int value = {number};\n" + SMALL)
            client.same_as_nvcc("-ptx", "unit.cu")
    assert size_of(farm.data / "cache/v1") < 4 << 20
    assert size_of(worker.data / "cache/v1") < 4 << 20


def test_many_processes_and_kills_on_one_cache(new_client):
    client = new_client()
    for number in range(3):
        client.write(f"{number}.cu", f"int value = {number};\n" + SMALL)
        client.run(NVCC, "-ptx", f"{number}.cu")
    client.env["TMPDIR"] = str(client.home.parent)
    compiles = [client.start("-ptx", f"{i % 3}.cu", "-o", f"out{i}.ptx") for i in range(12)]
    for victim in compiles[::2]:
        time.sleep(0.15)
        victim.kill()
    assert [compile.wait() for compile in compiles][1::2] == [0] * 6
    for i in range(12):
        left = client.dir / f"out{i}.ptx"
        assert not left.exists() or left.read_bytes() == client.read(f"{i % 3}.ptx")
        client.rnvcc("-ptx", f"{i % 3}.cu", "-o", left)
        assert left.read_bytes() == client.read(f"{i % 3}.ptx")


def test_a_full_disk_loses_nothing(new_client):
    client = new_client()
    client.write("unit.cu", SMALL)
    client.write("other.cu", "int other;\n" + SMALL)
    client.home.mkdir()
    steps = f"""set -e; r={BIN}/rnvcc; $r -ptx unit.cu -o whole.ptx
        cat /dev/zero > {client.home}/filler 2>/dev/null || true
        $r -ptx other.cu; rm whole.ptx; $r stats --zero
        $r -ptx unit.cu -o whole.ptx; $r stats --json"""
    small_home = ["bwrap", "--dev-bind", "/", "/", "--size", 8 << 20, "--tmpfs", client.home]
    assert '"cached": 1' in client.run(*small_home, "sh", "-c", steps).stdout
    ours = files_in(client.dir)
    client.run(NVCC, "-ptx", "unit.cu", "other.cu")
    assert (ours["whole.ptx"], ours["other.ptx"]) == (
        client.read("unit.ptx"),
        client.read("other.ptx"),
    )
