import itertools
from pathlib import Path

import pytest

from harness import BIN, HAS_GPU, LONG, Client, Farm, nvcc_version, run

teams = itertools.count()


@pytest.fixture(scope="session")
def farm(tmp_path_factory):
    """Shared by the tests, each of which has a team, and so a store, of its own."""
    with Farm(tmp_path_factory.mktemp("farm")) as shared:
        shared.worker = shared.add_worker()
        yield shared


@pytest.fixture
def own_farm(tmp_path):
    """For a test that harms its farm. It has no worker yet."""
    with Farm(tmp_path / "farm") as own:
        yield own


@pytest.fixture
def new_client(tmp_path):
    clients = []

    def make(join=None, folder=None, **env):
        name = f"client-{len(clients)}"
        clients.append(Client(tmp_path / f"{name}-home", folder or tmp_path / name, join, **env))
        return clients[-1]

    yield make
    for client in clients:
        client.down()


@pytest.fixture
def team_token(farm):
    team = f"team-{next(teams)}"
    return lambda *options: farm.token("client", "--team", team, *options)


@pytest.fixture
def client(new_client, team_token):
    return new_client(team_token())


@pytest.fixture(scope="session")
def seed():
    """Makes nvcc repeat itself on a file with no external symbol."""
    if nvcc_version() < (12, 9):
        pytest.skip("this nvcc takes no seed")
    return "--frandom-seed=7"


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("long") and not LONG:
            item.add_marker(pytest.mark.skip(reason="set RNVCC_TEST_LONG=1 to run it"))
        if item.get_closest_marker("gpu") and not HAS_GPU:
            item.add_marker(pytest.mark.skip(reason="there is no GPU"))


@pytest.fixture(scope="session")
def fake_nvcc(tmp_path_factory):
    """The nvcc of a toolkit whose ptxas is fake_ptxas.c."""
    toolkit = tmp_path_factory.mktemp("fake") / "toolkit"
    run([BIN / "rnvcc", "shim", toolkit])
    ptxas = toolkit / "bin/ptxas"
    ptxas.unlink()
    run(["gcc", "-O1", Path(__file__).with_name("fake_ptxas.c"), "-o", ptxas])
    # Some toolkits look in this folder first.
    profile = toolkit / "bin/nvcc.profile"
    text = profile.read_text()
    profile.unlink()
    profile.write_text(text + "\nPATH += $(_HERE_):\n")
    return toolkit / "bin/nvcc"


@pytest.fixture(scope="session")
def fake_driver(tmp_path_factory):
    """A folder with fake_driver.c as libcuda.so.1."""
    folder = tmp_path_factory.mktemp("driver")
    source = Path(__file__).with_name("fake_driver.c")
    run(["gcc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", folder / "libcuda.so.1"])
    return folder
