import sys

import pytest

HEADER = "import nki\nimport nki.isa as nisa\nimport nki.language as nl\nimport numpy as np\n"


@pytest.fixture(autouse=True)
def no_other_interpreter(monkeypatch):
    """A missing package would otherwise send `verify` to whichever Python is on the PATH."""
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)


@pytest.fixture
def write(tmp_path):
    def save(text, name="k.py"):
        (tmp_path / name).write_text(HEADER + text)
        return tmp_path / name

    return save
