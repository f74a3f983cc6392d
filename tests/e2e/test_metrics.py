"""/metrics, and the job id in the logs."""

import platform

from harness import SMALL, run, wait_until
from watching import IdleWorkers, ask, metrics

PROCESSOR = platform.machine()


def check_with_promtool(farm):
    run(["promtool", "check", "metrics"], input=ask(farm, "/metrics", farm.admin).body.decode())


def test_metrics_need_a_token_and_show_an_empty_queue(own_farm):
    assert ask(own_farm, "/metrics").status == 401
    assert ask(own_farm, "/metrics", own_farm.token("worker")).status == 200
    check_with_promtool(own_farm)
    assert metrics(own_farm)["rnvcc_queued_stages", PROCESSOR, ""] == 0

    odd = 'sm_90 "odd\\\nname}'
    with IdleWorkers(own_farm, [("a", "aarch64", 8, [odd, odd]), ("b", "aarch64", 4, [])]):
        wait_until(lambda: metrics(own_farm)["rnvcc_workers", "ready"] == 2)
        check_with_promtool(own_farm)
        seen = metrics(own_farm)
    assert seen["rnvcc_slots", "aarch64"] == 12
    assert seen["rnvcc_gpus", odd] == 2
    for kind in ("aarch64", ""), ("aarch64", odd), ("", odd):
        assert seen["rnvcc_queued_stages", *kind] == 0


def test_metrics_follow_the_queue_and_the_jobs(own_farm, new_client, fake_nvcc):
    own_farm.add_worker(slots=1)
    client = new_client(own_farm.token("client"))
    slow = client.start_slow(fake_nvcc, own_farm, 600)
    client.write("other.cu", SMALL)
    waiting = client.start("-ptx", "other.cu")
    wait_until(lambda: metrics(own_farm)["rnvcc_queued_stages", PROCESSOR, ""], 60)
    seen = metrics(own_farm)
    assert (seen["rnvcc_busy_slots", PROCESSOR], seen["rnvcc_open_jobs",]) == (1, 2)
    slow.terminate()
    slow.communicate()
    assert waiting.communicate() == (None, b"")
    new_client(own_farm.token("client"), client.dir).rnvcc("-ptx", "other.cu")

    check_with_promtool(own_farm)
    seen = metrics(own_farm)
    ends = {key[1]: count for key, count in seen.items() if key[0] == "rnvcc_jobs_total" and count}
    assert ends == {"cancelled": 1, "done": 1, "cached": 1}
    assert seen["rnvcc_stages_total", "cicc", "run"] == 2
    assert seen["rnvcc_stages_total", "cicc", "reused"] == 1
    assert seen["rnvcc_job_duration_seconds_count",] == 3
    assert seen["rnvcc_queue_wait_seconds_sum",] > 0
    assert seen["rnvcc_queued_stages", PROCESSOR, ""] == 0
