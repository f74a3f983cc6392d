"""Reads the files in deploy/, and runs the real programs as those files would."""

import contextlib
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

from harness import BIN, ROOT, Daemon, clean_env, run
from services import free_port

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm/rnvcc"


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def docker_stages():
    """The instructions of each stage, as pairs of a word and the rest of the line."""
    stages = {}
    text = (DEPLOY / "docker/Dockerfile").read_text().replace("\\\n", "")
    for word, rest in re.findall(r"^([A-Z]+) (.*)", text[text.index("\nFROM") :], re.M):
        if word == "FROM":
            stage = stages[rest.split()[-1]] = []
        else:
            stage.append((word, rest))
    return stages


def entrypoint(target):
    return json.loads(dict(docker_stages()[target])["ENTRYPOINT"])


def assignments(text):
    """The KEY=VALUE lines of a unit or an environment file."""
    return dict(re.findall(r"^(\w+)=(.*)", text, re.M))


def helm(verb, folder, values, **options):
    path = folder / "values.yaml"
    path.write_text(yaml.safe_dump({"image": {"registry": "registry.example"}} | values))
    return run([tool("helm"), *verb.split(), CHART, "--values", path], **options)


def render_chart(folder, values):
    """The release `farm`, by kind and name."""
    documents = yaml.safe_load_all(helm("template farm", folder, values).stdout)
    return {(each["kind"], each["metadata"]["name"]): each for each in documents if each}


class Machine(contextlib.ExitStack):
    """Moves the paths of a deploy file into one folder, and its server to a port on loopback."""

    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.env = clean_env()
        self.env["PATH"] = f"{BIN}:{self.env['PATH']}"

    def moved(self, text):
        text = re.sub(r"[\w.-]+:7433", f"127.0.0.1:{self.port}", text)
        return re.sub(r"(?=/(var/lib|etc)/rnvcc)", str(self.folder), text)

    def write(self, name, text):
        path = Path(self.moved(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def run(self, command, env=None):
        return run([self.moved(word) for word in command], env=self.env | (env or {})).stdout

    def start(self, command, env=None):
        # An image's init has no work to do here.
        words = [self.moved(word) for word in command[2 if command[0] == "tini" else 0 :]]
        daemon = Daemon(words, self.folder / f"{words[0]}.log", env=self.env | (env or {}))
        self.callback(daemon.stop)
        return daemon

    def start_unit(self, name, settings):
        service = assignments((DEPLOY / f"systemd/rnvcc-{name}.service").read_text())
        line = service["ExecStart"].replace("$OPTIONS", settings["OPTIONS"])
        if "LoadCredential" in service:
            credential, source = service["LoadCredential"].split(":")
            line = line.replace(f"%d/{credential}", source)
        return self.start(shlex.split(line), settings)

    def start_pod(self, workload, secrets):
        """`secrets` holds Kubernetes' Secrets, by name and key."""
        pod = workload["spec"]["template"]["spec"]
        [container] = pod["containers"]
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        for mount in container["volumeMounts"]:
            if secret := volumes.get(mount["name"], {}).get("secret"):
                for key, text in secrets[secret["secretName"]].items():
                    self.write(f"{mount['mountPath']}/{key}", text)
        env = {}
        for source in container.get("envFrom", []):
            env |= secrets[source["secretRef"]["name"]]
        for entry in container.get("env") or []:
            key = entry.get("valueFrom", {}).get("secretKeyRef")
            env[entry["name"]] = secrets[key["name"]][key["key"]] if key else entry["value"]
        target = re.search(r"/rnvcc-(\w+):", container["image"])[1]
        return self.start(entrypoint(target) + container["args"], env)
