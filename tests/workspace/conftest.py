import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
SOURCES = ("neuron_kit", "hooks", "kiro", "steering", "examples")


@pytest.fixture(autouse=True)
def no_watcher(monkeypatch):
    monkeypatch.setenv("NEURON_KIT_WATCHER", "off")


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path / "my prójèct [1]"
    folder.mkdir()
    return folder


@pytest.fixture
def snapshot():
    """Every file's bytes and every folder, by relative path."""

    def take(folder):
        return {
            path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None
            for path in folder.rglob("*")
        }

    return take


class Release:
    """A copy of the kit's sources, to be changed into an older or a newer release."""

    def __init__(self, folder):
        self.folder = folder
        for name in SOURCES:
            shutil.copytree(REPOSITORY / name, folder / name)
        for name in ("setup.py", "pyproject.toml", "README.md"):
            shutil.copy(REPOSITORY / name, folder)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def number(self, version):
        self.write("neuron_kit/__init__.py", f'__version__ = "{version}"\n')

    def __call__(self, *args):
        return subprocess.run(
            [sys.executable, "-m", "neuron_kit", *map(str, args)],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(self.folder)},
            capture_output=True,
            text=True,
            timeout=120,
        )


@pytest.fixture
def release(tmp_path):
    return Release(tmp_path / "other release")
