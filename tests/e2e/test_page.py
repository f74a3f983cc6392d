"""The farm's page in a browser, and the requests behind it."""

import json

import pytest

from browser import Page
from harness import BIN, SMALL, Farm, wait_until
from watching import IdleWorkers, ask, ask_json, metrics, number, secret_of

TAG = "<img src=x onerror=alert(1)>"
KERNEL = """
struct img;
template <class T> __global__ void b(T *) { int unused; __shared__ volatile int s[64]; s[0] = 1; }
template __global__ void b<img>(img *);
#pragma message("<script>alert(2)</script>")
"""


def history_with(server, join, jobs):
    wait_until(lambda: len(ask_json(server, "/v1/history", join)["recent"]) == jobs)
    return ask_json(server, "/v1/history", join)


def test_page_shows_a_real_farm_and_keeps_names_as_text(own_farm, new_client, tmp_path):
    with Page(own_farm, tmp_path / "browser") as page:
        page.sign_in("nonsense")
        page.wait_for("#refusal", "no join string")
        page.sign_in("0" * 64)
        page.wait_for("#refusal", "does not know this token")
        page.sign_in(f' "{own_farm.admin}" ')
        page.wait_for("#no-workers")

        page.click("nav a", "Join")
        page.type("#name", TAG)
        page.wait_for("#steps pre", f"--role client --name '{TAG}' --team default")
        page.click("#mint")
        [line] = page.wait_for("#steps pre", "rnvcc1,")
        client = new_client()
        client.run("sh", "-c", line, env={"PATH": f"{BIN}:{client.env['PATH']}"})

        own_farm.add_worker(slots=2)
        client.write(f"{TAG}.cu", KERNEL)
        said = client.rnvcc("-cubin", f"{TAG}.cu", "-o", "out.cubin").stderr
        page.click("nav a", "Overview")
        with IdleWorkers(own_farm, [(TAG, TAG, 0, [TAG])]):
            page.wait_for("#worker-map", TAG)
            page.click("nav a", "Workers")
            assert len(page.wait_for("#worker-list td", TAG)) == 3
        page.click("nav a", "Overview")
        page.wait_for("#tiles", "of 2 slots")
        page.wait_for("#latest-jobs a", TAG)
        assert page.texts("#latest-jobs td")[:5] == [f"{TAG}.cu", "done", TAG, "2", "0"]

        page.click("#latest-jobs a")
        page.wait_for("#resources td")
        [kernel] = json.loads(client.rnvcc("report", "--json", "out.cubin").stdout)["kernels"]
        figures = [str(kernel[key]) for key in ("name", "arch", "registers", "shared_bytes")]
        assert page.texts("#resources td")[:4] == figures
        assert "b<img>" in kernel["name"]
        assert page.texts("#job-head h1") == [f"{TAG}.cu"]
        assert page.texts("#job-head code") == [client.last_call()["job"]]
        stages = page.texts("#timeline td:first-child")
        assert [stage.split()[0] for stage in stages] == ["cicc", "ptxas"]
        [shown] = page.texts("#messages pre")
        assert "<script>alert(2)</script>" in shown and shown in said

        assert page.script("return document.querySelectorAll('main :is(img, script)').length") == 0
        loaded = page.script("return performance.getEntriesByType('resource').map(e => e.name)")
        for url in [*loaded, page.driver.current_url]:
            assert url.startswith(own_farm.url) and secret_of(own_farm.admin) not in url
        assert page.complaints() == []

        own_farm.server.stop()
        page.wait_for("#trouble", "Trying again")
        page.click("#sign-out")
        page.wait_for("#secret")
        assert "alert(" not in page.driver.page_source
        assert page.script("return sessionStorage.length") == 0


@pytest.mark.long
def test_page_lists_and_filters_500_workers(own_farm, tmp_path):
    workers = [(f"node-{i}", "x86_64", 8, ["sm_90 H100"] * (i % 50 == 0)) for i in range(500)]
    with Page(own_farm, tmp_path / "browser") as page, IdleWorkers(own_farm, workers):
        page.sign_in(own_farm.token("client"))
        page.wait_for("#tiles", "of 4,000 slots")
        assert len(page.texts(".map i")) == 500
        page.click("nav a", "Workers")
        page.type("#worker-filter", "h100")
        page.wait_for("#worker-count", "10 of 500")
        page.click("nav a", "Join")
        page.wait_for("#steps pre", "rnvcc-server token create")
        assert page.texts("#mint") == [] and page.complaints() == []


def test_a_team_sees_only_its_own_jobs(farm, client, team_token):
    client.write("unit.cu", SMALL)
    client.write("broken.cu", b"__global__ void k() { nope; } // \xff\n")
    client.rnvcc("-cubin", "unit.cu", "-Xptxas=-v")
    assert client.rnvcc("-ptx", "broken.cu", check=False).returncode
    own, stranger = team_token(), farm.token("admin", "--team", "strangers")

    history = history_with(farm, own, jobs=2)
    broken, unit = history["recent"]
    assert (broken["end"], unit["end"], unit["files"]) == ("failed", "done", "unit.cu")
    assert (sum(history["hour"]["jobs"]), sum(history["hour"]["run"])) == (2, 3)
    assert '"nope"' in ask_json(farm, f"/v1/history/jobs/{broken['key']}", own)["messages"]
    [kernel] = ask_json(farm, f"/v1/history/reports/{unit['key']}", own)["kernels"]
    assert (kernel["name"], kernel["spill_store_bytes"]) == ("scale(float*)", 0)

    history = ask_json(farm, "/v1/history", stranger)
    assert history["recent"] == [] and not any(history["hour"]["jobs"])
    for path in f"/v1/history/jobs/{unit['key']}", f"/v1/history/reports/{unit['key']}":
        assert ask(farm, path, stranger).status == 404
        assert ask(farm, path).status == 401
        assert ask(farm, path + "0", own).status == 404
    assert ask(farm, "/v1/history", farm.token("worker")).status == 403
    assert "default-src 'none'" in ask(farm, "/").headers["Content-Security-Policy"]


def test_a_damaged_cubin_is_refused(client):
    client.write("unit.cu", SMALL)
    client.rnvcc("-cubin", "unit.cu")
    cubin = client.read("unit.cubin")[:200]
    with client.write("input", number(0) + number(len(cubin)) + cubin).open() as stream:
        done = client.run(BIN / "rnvcc-cubins", stdin=stream, check=False)
    assert (done.returncode, done.stdout) == (1, "") and done.stderr


def test_each_server_shows_the_same_jobs_and_counts_its_own(tmp_path, new_client):
    with Farm(tmp_path / "farm", shared=True) as farm:
        farm.add_worker()
        client = new_client(farm.admin)
        client.write("unit.cu", SMALL)
        client.rnvcc("-cubin", "unit.cu")
        seen = []
        for server in farm.servers:
            [job] = history_with(server, farm.admin, jobs=1)["recent"]
            paths = (f"/v1/history/{part}/{job['key']}" for part in ("jobs", "reports"))
            seen.append([ask_json(server, path, farm.admin) for path in paths])
        assert seen[0] == seen[1] and seen[0][1]["kernels"]
        counts = [
            metrics(server, farm.admin)["rnvcc_jobs_total", "done"] for server in farm.servers
        ]
        assert counts == [1, 0]


def test_an_invitation_is_worth_no_more_than_its_admin(own_farm):
    admin = own_farm.token("admin", "--team", "red", "--no-gpu", "--days", "1", name="admin")
    client = ask_json(own_farm, "/v1/tokens", admin, {"role": "client", "name": " a "})["join"]
    ask_json(own_farm, "/v1/tokens", admin, {"role": "worker", "name": "b"})
    ask_json(own_farm, "/v1/tokens", client, {"role": "client", "name": "c"}, status=403)
    for body in (
        {"role": "admin", "name": "c"},
        {"role": "client", "name": "c", "team": "blue"},
        {"role": "client", "name": "\x1b[2J"},
        {"role": "client", "name": ""},
        [],
    ):
        ask_json(own_farm, "/v1/tokens", admin, body, status=400)

    listing = own_farm.servers[0].tokens("list", "--json")
    tokens = {row.pop("name"): row for row in json.loads(listing.stdout) if row["team"] == "red"}
    lesser = tokens.pop("admin") | {"publish": False}
    assert tokens == {"a": lesser | {"role": "client"}, "b": lesser | {"role": "worker"}}
    assert secret_of(client) not in own_farm.server.log.read_text()
