"""What may stand between a client and its farm, or in the farm's place. All on loopback."""

import contextlib
import hashlib
import http.server
import json
import math
import os
import pty
import select
import socket
import socketserver
import ssl
import subprocess
import threading

from harness import run


class Served(contextlib.AbstractContextManager):
    def serve(self, server):
        self.server, self.port = server, server.server_address[1]
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()


class Proxy(Served):
    """Takes any CONNECT to this farm. It cuts every connection once `budget` bytes have passed."""

    def __init__(self, farm):
        self.farm, self.asked, self.budget = farm, [], math.inf
        self.serve(socketserver.ThreadingTCPServer(("127.0.0.1", 0), self.tunnel))
        self.url = f"http://127.0.0.1:{self.port}"
        # rnvcc never asks a proxy for "localhost" or "127.0.0.1".
        self.farm_address = f"farm.localhost:{farm.port}"

    def token(self, role):
        return self.farm.token(role, "--url", f"https://{self.farm_address}")

    def tunnel(self, near, *_):
        with near.makefile("rb", buffering=0) as lines:
            self.asked.append(lines.readline().decode().split()[:2])
            while lines.readline().strip():
                pass
        far = socket.create_connection(("127.0.0.1", self.farm.port))
        with far, contextlib.suppress(OSError):
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while self.budget > 0:
                source = select.select([near, far], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    break
                self.budget -= len(data)
                if self.budget < 0:
                    break
                (far if source is near else near).sendall(data)


def frame(message):
    """One short message of a reply: a zstd frame with a single raw block, after its length."""
    packed = b"\x28\xb5\x2f\xfd\xa0" + len(message).to_bytes(4, "little")
    packed += (len(message) << 3 | 1).to_bytes(3, "little") + message
    return len(packed).to_bytes(4, "little") + packed


class FakeFarm(Served):
    """Answers each path in `replies`: a dict as JSON, bytes as they are, or by a function."""

    def __init__(self, folder):
        key, certificate = folder / "fake.key", folder / "fake.pem"
        run(
            ["openssl", "req", "-x509", "-nodes", "-subj", "/CN=fake", "-newkey", "ed25519"]
            + ["-keyout", key, "-out", certificate]
        )
        self.replies = replies = {"/ca.pem": certificate.read_bytes()}

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                reply = replies[self.path]
                self.send_response(200)
                if callable(reply):
                    self.end_headers()
                    return reply(self.wfile)
                body = json.dumps(reply).encode() if isinstance(reply, dict) else reply
                self.send_header("Content-Length", len(body))
                self.end_headers()
                return self.wfile.write(body)

            do_POST = do_GET

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        self.serve(server)
        pin = hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate.read_text())).hexdigest()
        self.join = f"rnvcc1,https://127.0.0.1:{self.port},{pin},{'0' * 64}"


def on_terminal(command, env):
    """What the command shows on a terminal."""
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen(command, env=env, stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        with contextlib.suppress(OSError):
            while data := os.read(ours, 1 << 16):
                shown += data
    os.close(ours)
    return shown.decode()
