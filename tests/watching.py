"""Reading a farm as its page and Prometheus do, and workers that only say that they are there."""

import contextlib
import json
import struct
import threading
import time

from prometheus_client.parser import text_string_to_metric_families


def secret_of(join):
    return join.rsplit(",", 1)[1]


def send(connection, path, join=None, body=None):
    headers = {"Authorization": f"Bearer {secret_of(join)}"} if join else {}
    connection.request("GET" if body is None else "POST", path, body, headers)
    reply = connection.getresponse()
    reply.body = reply.read()
    return reply


def ask(farm, path, join=None, body=None):
    with contextlib.closing(farm.connect()) as connection:
        return send(connection, path, join, body)


def ask_json(farm, path, join, body=None, status=200):
    reply = ask(farm, path, join, None if body is None else json.dumps(body))
    assert reply.status == status, reply.body
    return json.loads(reply.body)


def metrics(farm, join=None):
    """Each sample's value, by its name followed by the values of its labels."""
    text = ask(farm, "/metrics", join or farm.admin).body.decode()
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def number(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)


def text(value):
    return value.encode() + b"\0"


def texts(values):
    return number(len(values)) + b"".join(map(text, values))


def message(data):
    """A zstd frame with one stored block."""
    head = struct.pack("<IBI", 0xFD2FB528, 0xA0, len(data))
    return head + (len(data) << 3 | 1).to_bytes(3, "little") + data


class IdleWorkers(contextlib.AbstractContextManager):
    """Each is a name, a processor, slots and GPUs. None has a tool, so none gets a compile."""

    def __init__(self, farm, workers):
        self.join, self.done = farm.token("worker"), threading.Event()
        self.threads = [
            threading.Thread(target=self.poll, args=(farm.connect(), f"idle-{i}", *worker))
            for i, worker in enumerate(workers)
        ]
        for thread in self.threads:
            thread.start()
            time.sleep(0.002)

    def poll(self, connection, session, name, processor, slots, gpus):
        offer = text(session) + text(name) + text(processor) + number(slots) + number(slots << 31)
        offer += number(1) + number(0) + texts(["CUDA 13.0", "gcc 12.2"]) + texts(gpus)
        offer += number(0) + texts([])
        poll = message(number(len(offer)) + offer + number(0))
        with contextlib.closing(connection):
            while not self.done.is_set():
                assert send(connection, "/v1/work/poll", self.join, poll).status == 200
            send(connection, "/v1/work/leave", self.join, message(text(session) + number(1)))

    def __exit__(self, *_):
        self.done.set()
        for thread in self.threads:
            thread.join()
