"""The installed man pages and completion, in the real man, bash and zsh."""

import os
import pty
import re
import select
import subprocess

import pytest

from harness import BIN, clean_env, run

PROGRAMS = {"rnvcc": "client", "rnvcc-server": "server", "rnvcc-worker": "worker"}
ACTIONS = {
    "rnvcc": re.findall(r"^  (\w+) ", run([BIN / "rnvcc", "help"]).stdout, re.M)
    + [f"toolchain {action}" for action in ("list", "pull", "remove")],
    "rnvcc-server": ["", *(f"token {action}" for action in ("create", "list", "revoke"))],
    "rnvcc-worker": [""],
}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    for count, component in enumerate(PROGRAMS.values(), 1):
        run(["cmake", "--install", BIN.parent, "--prefix", prefix, "--component", component])
        assert len(os.listdir(prefix / "share/man/man1")) == count
    return prefix


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_man_page_says_all_that_help_says(prefix, program):
    env = clean_env(MANPATH=prefix / "share/man", MANWIDTH=1000, LC_ALL="C.UTF-8")
    page = run(["man", "--warnings", program], env=env)
    assert not page.stderr and "SEE ALSO" in page.stdout
    for action in ACTIONS[program]:
        said = run([BIN / program, *action.split(), "--help"]).stdout.removeprefix("Usage:")
        for line in said.splitlines():
            assert " ".join(line.split()) in " ".join(page.stdout.split())


# Each shell loads the completion as it does for a user. Ctrl-T then prints the line so far.
SHELLS = {
    "bash": (
        ["bash", "--norc", "-i"],
        ". /usr/share/bash-completion/bash_completion\n"
        """show() { printf '<%s>\\n' "<$READLINE_LINE>"; READLINE_LINE=; }\n"""
        """bind -x '"\\C-t": show'\n""",
    ),
    "zsh": (
        ["zsh", "-fi"],
        "fpath+=$XDG_DATA_DIRS/zsh/site-functions; autoload compinit; compinit -uD; bindkey -e\n"
        """show() { printf '<%s>\\n' "<$BUFFER>"; BUFFER=; }; zle -N show; bindkey '^T' show\n""",
    ),
}
COMPLETIONS = {
    "rnvcc doc": "rnvcc doctor",
    "rnvcc doctor --ti": "rnvcc doctor --timeout",
    "rnvcc toolchain pu": "rnvcc toolchain pull",
    "rnvcc toolchain pull 13.0 --wi": "rnvcc toolchain pull 13.0 --with",
    "rnvcc config cache": "rnvcc config cache_size",
    "rnvcc config cache_size loc": "rnvcc config cache_size loc",
    "rnvcc -O2 -c uni": "rnvcc -O2 -c unit.cu",
    "rnvcc report uni": "rnvcc report unit.cu",
    "rnvcc report unit.cu --js": "rnvcc report unit.cu --json",
    "rnvcc status uni": "rnvcc status uni",
    "rnvcc-server --offer": "rnvcc-server --offer-toolkit",
    "rnvcc-server --data u": "rnvcc-server --data usual",
    "rnvcc-server token cr": "rnvcc-server token create",
    "rnvcc-server token create --role w": "rnvcc-server token create --role worker",
    "rnvcc-server token create --role=a": "rnvcc-server token create --role=admin",
    "rnvcc-worker --join-file uni": "rnvcc-worker --join-file unit.cu",
    "rnvcc-worker --slots uni": "rnvcc-worker --slots uni",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_completion(prefix, tmp_path, shell):
    (tmp_path / "unit.cu").touch()
    (tmp_path / "usual").mkdir()
    command, start = SHELLS[shell]
    env = clean_env(XDG_DATA_DIRS=prefix / "share", HOME=tmp_path, TERM="xterm")
    ours, theirs = pty.openpty()

    def type_in(keys):
        os.write(ours, keys.encode())
        shown = ""
        while not (line := re.search(r"<<(.*)>>", shown)):
            assert select.select([ours], [], [], 60)[0], shown
            shown += os.read(ours, 1 << 16).decode()
        return line[1].rstrip(" =/")

    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(["setsid", "-c", *command], env=env, cwd=tmp_path, **streams) as process:
        try:
            type_in(start + "show\n")
            assert {typed: type_in(typed + "\t\x14") for typed in COMPLETIONS} == COMPLETIONS
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
