import gc
import os
import sys
import textwrap
import types

import pytest

from neuron_kit.load.guard import guarded
from neuron_kit.load.loader import Loader
from neuron_kit.load.modules import LazyModule
from neuron_kit.load.source import read_source


class Project:
    def __init__(self, root):
        self.root = root
        self.loader = Loader([root, root / "venv" / "site-packages"])

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def load(self, name, file="k.py"):
        with guarded():
            return self.loader.load(read_source(self.root / file), name)

    def result(self, text):
        """What `kernel()` returns when `text` is the kernel's file."""
        self.write("k.py", text)
        kernel = self.load("kernel")
        with guarded():
            return kernel()


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder of files, on a machine that has an `nki` and no torch."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "nki", types.SimpleNamespace(jit=lambda function: function))
    monkeypatch.setitem(sys.modules, "torch", None)
    environment = dict(os.environ)
    yield Project(tmp_path)
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    for name, module in list(sys.modules.items()):
        if isinstance(module, LazyModule):
            del sys.modules[name]
    gc.unfreeze()
