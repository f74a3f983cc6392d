"""Calls to the HTTP API. Every reply is checked against the OpenAPI file."""

import base64
import json
import re

import jsonschema

from harness import ROOT

OPENAPI = json.loads((ROOT / "docs/openapi.json").read_text())
JSON, RAW = "application/json", "application/octet-stream"
BOUNDARY = "the-next-field"


def resolved(item):
    if "$ref" not in item:
        return item
    _, _, kind, name = item["$ref"].split("/")
    return OPENAPI["components"][kind][name]


def check_schema(value, schema):
    jsonschema.Draft202012Validator(schema | {"components": OPENAPI["components"]}).validate(value)


def check_reply(method, target, status, headers, body):
    """Fails unless the file describes this reply. Gives the operation's id."""
    path = target.split("?")[0]
    [operations] = [
        operations
        for template, operations in OPENAPI["paths"].items()
        if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path)
    ]
    operation = operations[method.lower()]
    described = resolved(operation["responses"][str(status)])
    assert all(headers[name] for name in described.get("headers", ()))
    schema = described["content"][headers["Content-Type"]]["schema"]
    if headers["Content-Type"] == JSON:
        check_schema(json.loads(body), schema)
    return operation["operationId"]


def form(*fields):
    """Each field is its name and value, and perhaps a file name."""
    body = b""
    for name, value, *file_name in fields:
        names = f'name="{name}"' + "".join(f'; filename="{text}"' for text in file_name)
        body += f"--{BOUNDARY}\r\nContent-Disposition: form-data; {names}\r\n\r\n".encode()
        body += (value if isinstance(value, bytes) else value.encode()) + b"\r\n"
    return body + f"--{BOUNDARY}--\r\n".encode(), f"multipart/form-data; boundary={BOUNDARY}"


def bytes_of(output):
    return output["text"].encode() if "text" in output else base64.b64decode(output["base64"])


class Caller:
    """One token on one connection."""

    def __init__(self, farm, join, server=0):
        self.connection = farm.servers[server].connect()
        self.headers = {"Authorization": f"Bearer {join.rsplit(',', 1)[1]}"} if join else {}

    def start(self, method, path, body=None, kind=JSON, accept="*/*"):
        headers = self.headers | {"Content-Type": kind, "Accept": accept}
        self.connection.request(method, path, body, headers)

    def send(self, method, path, *body, status=200, **options):
        self.start(method, path, *body, **options)
        reply = self.connection.getresponse()
        content = reply.read()
        assert reply.status == status, content[:2000]
        check_reply(method, path, reply.status, reply.headers, content)
        return json.loads(content) if reply.headers["Content-Type"] == JSON else content

    def post(self, source, *, status=200, accept="*/*", **fields):
        order = {"source": source} | fields
        if status < 400:
            check_schema(order, {"$ref": "#/components/schemas/Order"})
        return self.send("POST", "/v1/compiles", json.dumps(order), status=status, accept=accept)

    def show(self, compile, tail="", status=200):
        return self.send("GET", f"/v1/compiles/{compile['id']}{tail}", status=status)

    def cancel(self, compile, status=200):
        return self.send("DELETE", f"/v1/compiles/{compile['id']}", status=status)
