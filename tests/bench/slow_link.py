"""A loopback relay that behaves like a distant, narrow link."""

import contextlib
import queue
import socket
import threading
import time


def spawn(function, *args):
    threading.Thread(target=function, args=args, daemon=True).start()


class SlowLink:
    def __init__(self, port, round_trip, bits_per_second):
        self.target, self.delay, self.rate = port, round_trip / 2, bits_per_second / 8
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        spawn(self.accept)

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                time.sleep(2 * self.delay)
                far = socket.create_connection(("127.0.0.1", self.target))
                for source, sink in ((near, far), (far, near)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    in_flight = queue.Queue()
                    spawn(self.receive, source, in_flight)
                    spawn(self.deliver, in_flight, sink)

    def receive(self, source, in_flight):
        free_at = 0
        with contextlib.suppress(OSError):
            while data := source.recv(16384):
                free_at = max(free_at, time.monotonic()) + len(data) / self.rate
                in_flight.put((free_at + self.delay, data))
        in_flight.put(None)

    def deliver(self, in_flight, sink):
        with contextlib.suppress(OSError):
            for due, data in iter(in_flight.get, None):
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
