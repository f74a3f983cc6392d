"""The subcommands, as a new user meets them."""

import json
import re

import pytest

from harness import BIN, ROOT, SMALL, clean_env, run

COMMANDS = re.findall(r"^  (\w+) ", run([BIN / "rnvcc", "help"]).stdout, re.M)


@pytest.mark.parametrize(
    "command",
    [f"rnvcc {name}" for name in COMMANDS]
    + ["rnvcc-server", "rnvcc-server token", "rnvcc-server token create", "rnvcc-worker"],
)
def test_help(command):
    program, *words = command.split()
    assert run([BIN / program, *words, "--help"]).stdout.startswith(f"Usage: {command}")


def test_up_and_down(new_client, farm):
    client = new_client(HTTPS_PROXY=farm.url)
    client.write("unit.cu", SMALL)
    client.rnvcc("login", input=farm.token("client"))
    for options, slots in [(["--slots", "1"], 1), ([], 1), (["--slots", "3"], 3)]:
        client.rnvcc("up", *options)
        status = json.loads(client.rnvcc("status", "--json").stdout)
        assert [worker["slots"] for worker in status["workers"]] == [slots]
    client.same_as_nvcc("-ptx", "unit.cu")
    client.down()
    assert str(client.home) not in run(["ps", "-eo", "args"]).stdout
    assert not list(client.home.glob("run/agent-*/socket"))
    assert farm.url in client.rnvcc("status").stdout


def test_a_join_string_as_people_paste_it(new_client, farm):
    client = new_client()
    join = farm.token("client", name="laptop")
    for text in [f"\ufeff{join}\r\n", f'  "{join}" \n\n', f"{join[:70]}\n{join[70:]}"]:
        assert "as laptop" in client.rnvcc("login", input=text).stdout
    assert "starts with 'rnvcc1,'" in client.rnvcc("login", input="", check=False).stderr


def test_config(new_client):
    client = new_client()
    client.home.mkdir()
    file = client.home / "settings.ini"
    file.write_bytes(b'\xef\xbb\xbf# mine\r\ncache_size = 1G \r\n  base_dir="/a b"\r\n')
    client.rnvcc("config", "cache_size", "2G")
    shown = json.loads(client.rnvcc("config", "--json").stdout)
    assert shown["cache_size"] == {"value": "2G", "source": str(file)}
    assert shown["base_dir"]["value"] == "/a b"
    assert shown["fallback"] == {"value": "never", "source": "RNVCC_FALLBACK"}
    assert "# mine" in file.read_text()
    assert "did you mean 'fallback'" in client.rnvcc("config", "falback", "x", check=False).stderr
    file.write_text("\nverify = perhaps\n")
    assert f"{file}:2: verify takes on or off" in client.rnvcc("--version", check=False).stderr
    manual = (ROOT / "docs/settings.md").read_text()
    assert all(f"`{key}`" in manual for key in shown)


def test_a_missing_nvcc_is_named(new_client):
    done = new_client(RNVCC_NVCC="/absent/nvcc").rnvcc("-c", "unit.cu", check=False)
    assert done.returncode == 1 and "/absent/nvcc" in done.stderr


def test_shim_leaves_other_folders_alone(client):
    client.write("mine/file", "")
    assert "holds other files" in client.rnvcc("shim", "mine", check=False).stderr


def test_native_can_mean_the_gpus_of_the_farm(new_client, own_farm, fake_driver):
    client = new_client(own_farm.token("client"), RNVCC_NATIVE="farm")
    client.write("unit.cu", SMALL)
    assert "no worker of the farm has a GPU" in client.rnvcc("archs", check=False).stderr
    own_farm.add_worker(env=clean_env(LD_LIBRARY_PATH=fake_driver))
    assert client.rnvcc("archs").stdout == "86-real;90-real\n"
    client.rnvcc("-fatbin", "-arch=native", "unit.cu", "-o", "native.fatbin")
    explicit = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in (86, 90)]
    ours = client.same_as_nvcc("-fatbin", *explicit, "unit.cu", route="cached")
    assert ours.files["unit.fatbin"] == client.read("native.fatbin")
