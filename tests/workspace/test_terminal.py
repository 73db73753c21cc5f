"""The command in a real shell, and on a real terminal."""

import os
import pty
import shutil
import subprocess
import sys

import pytest

COMPLETE_IN_BASH = """
eval "$(neuron-kit completion bash)"
read -ra registered < <(complete -p neuron-kit)
for line in "$@"; do
    read -ra COMP_WORDS <<<"neuron-kit $line"
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMPREPLY=()
    "${registered[-2]}" neuron-kit
    echo "${COMPREPLY[*]}"
done
"""


@pytest.fixture
def in_shell(kit, workspace, user_home):
    def run(shell, *arguments):
        program = shutil.which(shell) or pytest.skip(f"no {shell}")
        kit("init", workspace)
        environment = os.environ | {"PATH": f"{user_home}/bin:{os.environ['PATH']}"}
        return subprocess.check_output([program, *arguments], env=environment, text=True)

    return run


def test_bash_completes_commands_options_and_values(in_shell):
    lines = ["co", "profile su", "check --ta", "check --target in"]
    offered = in_shell("bash", "-c", COMPLETE_IN_BASH, "bash", *lines)
    assert offered.splitlines() == ["compile completion", "summary", "--target", "inf2"]


def test_fish_completes_a_command(in_shell):
    script = "neuron-kit completion fish | source; complete -C 'neuron-kit che'"
    assert in_shell("fish", "--no-config", "-c", script).startswith("check\tCheck kernels")


def on_a_terminal(command, workspace, **variables):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables
    arguments = [sys.executable, "-m", "neuron_kit", *command.split()]
    shown = b""
    with subprocess.Popen(arguments, cwd=workspace, env=environment, stdout=theirs, stderr=theirs):
        os.close(theirs)
        try:
            while chunk := os.read(ours, 4096):
                shown += chunk
        except OSError:  # Linux's end of file on a terminal
            pass
    os.close(ours)
    return shown


@pytest.mark.parametrize("command", ["check", "doctor"])
def test_no_color_takes_the_colour_from_a_terminal(kit, workspace, command):
    (workspace / "broken.py").write_text("import nki\n@nki.jit\ndef kernel(:\n")
    assert b"\x1b[" in on_a_terminal(command, workspace)
    plain = on_a_terminal(command, workspace, NO_COLOR="1")
    assert plain and b"\x1b" not in plain
