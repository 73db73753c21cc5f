import sys

import pytest


@pytest.fixture(autouse=True)
def no_other_interpreter(monkeypatch):
    """A missing package would otherwise send `verify` to whichever Python is on the PATH."""
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
