"""setup.py as a new user runs it. Installing needs PyPI or a mirror."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "setup.py"


def setup(*args, python=sys.executable, script=SCRIPT, cwd=None, **variables):
    return subprocess.run(
        [python, script, *args],
        cwd=cwd,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=600,
    )


def old_python():
    candidates = [shutil.which("python3.9"), *Path.home().glob(".pyenv/versions/3.9*/bin/python")]
    for python in filter(None, candidates):
        found = subprocess.run(
            [python, "-c", "import sys; print(sys.executable)"], capture_output=True
        )
        if found.returncode == 0:
            return os.fsdecode(found.stdout).strip()
    return None


def kill_while_installing(command, home):
    environment = os.environ | {"NEURON_KIT_HOME": str(home)}
    with subprocess.Popen(command, env=environment, start_new_session=True) as process:
        while not list(home.glob("env/lib/*/site-packages/yaml")):
            assert process.poll() is None
            time.sleep(0.005)
        os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize(("args", "said"), [((), "WORKSPACE"), (("install",), "pip install .")])
def test_wrong_usage_installs_nothing(tmp_path, user_home, args, said):
    result = setup(*args, cwd=tmp_path)
    assert result.returncode == 2
    assert said in result.stderr
    assert not [*tmp_path.iterdir(), *user_home.iterdir()]


def test_an_old_python_alone_says_how_to_get_a_newer_one(workspace, tmp_path):
    python = old_python() or pytest.skip("no Python 3.9")
    # This machine's own installs are hidden, as well as its PATH.
    bare = tmp_path / "setup.py"
    bare.write_text(SCRIPT.read_text().replace("in PYTHON_FOLDERS:", "in ():"))
    shutil.copytree(SCRIPT.parent / "neuron_kit", tmp_path / "neuron_kit")
    result = setup(workspace, python=python, script=bare, PATH=str(tmp_path))
    assert result.returncode == 2
    assert "needs Python 3.10 or newer. This is 3.9" in result.stderr
    assert "brew install python" in result.stderr
    assert not list(workspace.iterdir())


def test_from_a_bare_machine_to_a_verdict_and_through_updates(
    release, workspace, tmp_path, monkeypatch
):
    # Three installs are quick without bytecode and the large libraries that `init` and `check`
    # do not import. scripts/install-matrix installs the whole package.
    monkeypatch.setenv("PIP_COMPILE", "0")
    project = (release.folder / "pyproject.toml").read_text()
    large = r'(?m)^    "(duckdb|libcst|mcp|ml_dtypes|numpy|Pygments)>.*\n'
    release.write("pyproject.toml", re.sub(large, "", project))
    home = tmp_path / "hôme folder"

    def run(*args, **variables):
        python, script = old_python() or sys.executable, release.folder / "setup.py"
        return setup(
            workspace, *args, python=python, script=script, NEURON_KIT_HOME=str(home), **variables
        )

    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "", "PIP_CONFIG_FILE": os.devnull}
    release.number("7.0.0")
    assert "would create" in run("--dry-run").stdout
    assert not home.exists()
    assert not list(workspace.iterdir())

    kill_while_installing([sys.executable, release.folder / "setup.py", workspace], home)
    first = run("--example")
    assert first.returncode == 0, first.stderr
    assert "2 passed" in first.stdout

    again = run("--format", "json", **offline)
    assert (again.stderr, json.loads(again.stdout)["changes"]) == ("", [])

    release.write("steering/added.md", "new\n")
    failed = run(**offline)
    assert failed.returncode == 2
    assert "pip could not install" in failed.stderr
    assert not (workspace / ".kiro/steering/added.md").exists()

    assert "created .kiro/steering/added.md" in run().stdout

    release.number("6.0.0")
    assert "neuron-kit 7.0.0 is up to date" in run(**offline).stdout

    shutil.rmtree(release.folder)
    verdict = subprocess.run(
        ["sh", ".kiro/neuron-kit/run", "check"],
        cwd=workspace,
        env={"PATH": "/usr/bin:/bin", "NEURON_KIT_HOME": str(home)},
        capture_output=True,
        text=True,
    )
    assert "2 passed" in verdict.stdout
