"""Every mode gives nvcc's bytes, messages and status, and a worker does the work."""

import shutil

import pytest

from harness import BIN, KERNELS, NVCC, SMALL, THREE_ARCHS, nvcc_version

DEBUG_FLAGS = [[], ["-g"], ["-G"], ["-lineinfo"]]
ARCHS = {"one": ["-arch=sm_80"], "three": THREE_ARCHS}


def label(flags):
    return " ".join(flags) or "plain"


def assert_all_stages_ran(stats, archs):
    n = len(ARCHS[archs])
    expected = {
        "preprocess": n + 1,
        "cudafe++": 1,
        "cicc": n,
        "ptxas": n,
        "fatbinary": 1,
        "host": 1,
    }
    assert stats["run"] == expected


@pytest.mark.parametrize("archs", ARCHS)
@pytest.mark.parametrize("flags", DEBUG_FLAGS, ids=label)
def test_small_kernel(client, archs, flags):
    client.write("unit.cu", SMALL)
    ours = client.same_as_nvcc("-O2", "-MD", "-c", "unit.cu", *ARCHS[archs], *flags)
    assert_all_stages_ran(ours.stats, archs)


@pytest.mark.parametrize("archs", ARCHS)
@pytest.mark.parametrize("flags", DEBUG_FLAGS, ids=label)
def test_template_instances(client, seed, archs, flags):
    shutil.copy(KERNELS / "corpus/instances.cu", client.dir)
    ours = client.same_as_nvcc("-c", "instances.cu", "-DINSTANCES=2", seed, *ARCHS[archs], *flags)
    assert_all_stages_ran(ours.stats, archs)


@pytest.mark.parametrize(
    ("archs", "flags"),
    [
        pytest.param(archs, flags, marks=[] if usual else pytest.mark.long, id=archs + label(flags))
        for archs in ARCHS
        for flags in [*DEBUG_FLAGS, ["-g", "-lineinfo"]]
        for usual in [(archs, flags) in [("three", []), ("one", ["-g", "-lineinfo"])]]
    ],
)
def test_thrust(client, archs, flags):
    shutil.copy(KERNELS / "corpus/sort.cu", client.dir)
    ours = client.same_as_nvcc("-O2", "-MD", "-c", "sort.cu", *ARCHS[archs], *flags)
    assert_all_stages_ran(ours.stats, archs)
    assert ours.stats["bytes"]["sent"] < 1.5e6


@pytest.mark.parametrize(
    "flags",
    [
        "-dc",
        "-dw -o sub/named.o",
        "-cubin",
        "-cubin -G -o sub/named.cubin",
        "-ptx -MMD -MP -odir sub",
        "-ptx -lineinfo --source-in-ptx",
        "-fatbin -G",
        "-cuda",
        "-dc -dlto",
        "--optix-ir",
        "-lib -o libunit.a",
        "-shared -Xcompiler -fPIC -MD -o libunit.so",
        "-c --keep",
        "-c --keep --keep-dir sub -g -G",
        "-c -ccbin clang++ -O2",
        "-c -ccbin clang++ -g -MD",
        "-c -Xcompiler -fsanitize=address,-fPIC -MD -MT target -MF sub/rules",
        "-c -Xptxas -v --threads 4",
        "-c -gencode arch=compute_90a,code=sm_90a",
    ],
)
def test_modes(client, flags):
    client.write("unit.cu", SMALL)
    (client.dir / "sub").mkdir()
    client.same_as_nvcc("unit.cu", "-arch=sm_80", *flags.split())


def test_all_major(client):
    client.write("unit.cu", SMALL)
    client.same_as_nvcc("-fatbin", "unit.cu", "-arch=all-major")


@pytest.mark.skipif(nvcc_version() < (12, 9), reason="this nvcc has no -ltoir")
def test_ltoir(client):
    client.write("unit.cu", SMALL)
    client.same_as_nvcc("-ltoir", "-dlto", "unit.cu")


@pytest.mark.parametrize("flags", ["-cubin -lineinfo", "-fatbin", "-dc"])
def test_ptx_input(client, flags):
    client.write("unit.cu", SMALL)
    client.run(NVCC, "-ptx", "-lineinfo", "-arch=sm_80", "unit.cu", "-o", "given.ptx")
    client.same_as_nvcc("given.ptx", "-arch=sm_80", *flags.split())


@pytest.mark.parametrize("flags", ["-o app", "-g -rdc=true -MD", "-c -MMD"])
def test_several_inputs(client, flags):
    client.write("unit.cu", SMALL)
    client.write("main.cu", "int part();\nint main() { return part(); }\n")
    client.write("part.cpp", "int part() { return 0; }\n")
    client.same_as_nvcc("unit.cu", "main.cu", "part.cpp", "-arch=sm_80", *flags.split())


def test_verbose_prints_the_lines_of_the_plan(client):
    client.write("unit.cu", SMALL)
    client.same_as_nvcc("-v", "--keep", "-MD", "-c", "unit.cu")
    client.write("unit.cu", "int x = missing;\n")
    assert "# --error 0x2 --" in client.same_as_nvcc("-v", "--keep", "-c", "unit.cu").stderr


def test_module_id_that_cicc_guesses_wrong(client):
    client.write(
        "unit.cu", "#ifndef __CUDA_ARCH__\nint host_only() { return 1; }\n#endif\n" + SMALL
    )
    client.same_as_nvcc("-dc", "unit.cu")


def test_file_with_no_external_symbol_is_reproducible(new_client, team_token, tmp_path):
    objects = []
    for _ in range(2):
        client = new_client(team_token("--team", f"fresh-{len(objects)}"), tmp_path / "same")
        shutil.copy(KERNELS / "corpus/instances.cu", client.dir)
        client.rnvcc("-dc", "-DINSTANCES=2", "instances.cu")
        assert client.stats()["calls"] == {"remote": 1}
        objects.append(client.read("instances.o"))
    assert objects[0] == objects[1]


@pytest.mark.parametrize("name", ["my unit.cu", "é/größe.cu", "核/函数.cu", "a&b'c.cu"])
def test_odd_paths(client, name):
    client.write(name, '#include "inc lude/é.h"\n' + SMALL)
    client.write("with space/inc lude/é.h", "const char *where = __FILE__;\n")
    client.same_as_nvcc("-c", name, "-I", "with space", "-MD", "-g", "-lineinfo", "-o", "o ut.o")


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_crlf_and_byte_order_mark(client, start):
    text = SMALL + "// caf\xe9\nint unused() { int spare; return 0; }\n"
    client.write("unit.cu", start + text.replace("\n", "\r\n").encode("latin-1"))
    assert "spare" in client.same_as_nvcc("-c", "-lineinfo", "unit.cu").stderr


def test_links_in_the_source_tree(client):
    client.write("real/deep/unit.cu", '#include "../value.h"\n' + SMALL)
    client.write("real/value.h", "__device__ int value() { return 3; }\n")
    (client.dir / "link").symlink_to("real/deep")
    client.same_as_nvcc("-c", "link/unit.cu", "-G", "-g", "-MD")
    client.dir /= "link"
    client.same_as_nvcc("-c", "unit.cu", "-G", "-g", env={"PWD": client.dir})


@pytest.mark.parametrize("flags", ["-c -O2 -MD", "-c -g -G", "-cubin -lineinfo", "-dc -dlto"])
def test_without_a_farm(new_client, flags):
    client = new_client()
    client.write("unit.cu", SMALL)
    client.same_as_nvcc("unit.cu", *flags.split(), route="local", reasons=["no-farm"])


def test_as_launcher_and_through_a_link(client):
    client.write("unit.cu", SMALL)
    (client.dir / "bin").mkdir()
    (client.dir / "bin/nvcc").symlink_to(BIN / "rnvcc")
    client.rnvcc(NVCC, "-ptx", "unit.cu", "-o", "launched.ptx")
    client.run(
        "nvcc", "-ptx", "unit.cu", "-O1", env={"PATH": f"{client.dir}/bin:{client.env['PATH']}"}
    )
    assert client.stats()["calls"].keys() <= {"remote", "cached"}
    client.run(NVCC, "-ptx", "unit.cu", "-o", "plain.ptx")
    assert client.read("launched.ptx") == client.read("unit.ptx") == client.read("plain.ptx")
