"""Starting programs and waiting for them."""

import json
import os
import subprocess
import time


def clean_env(**extra):
    env = {k: v for k, v in os.environ.items() if not k.startswith(("RNVCC_", "NVCC_", "PWD"))}
    return env | {k: str(v) for k, v in extra.items()}


def run(command, check=True, **options):
    options.setdefault("env", clean_env())
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        errors="surrogateescape",
        **options,
    )
    assert "Sanitizer:" not in done.stderr and "runtime error:" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


class Daemon:
    def __init__(self, command, log, **options):
        self.log = log
        options.setdefault("env", clean_env())
        with open(log, "a") as stream:
            self.process = subprocess.Popen(
                [str(word) for word in command], stdout=stream, stderr=stream, **options
            )

    def stop(self):
        """Also fails on a sanitizer's report, which gives another status."""
        if self.process.returncode is None:
            self.process.terminate()
            assert self.process.wait(60) == 0, self.log.read_text()[-4000:]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def events(self, name):
        lines = self.log.read_text().splitlines()
        entries = [json.loads(line) for line in lines if line.endswith("}")]
        return [entry for entry in entries if entry["event"] == name]
