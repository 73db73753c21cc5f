"""What `importlib.metadata` says of `nki`, so that a program's version test sees the kit's."""

from __future__ import annotations

from importlib import import_module
from importlib.metadata import Distribution
from pathlib import Path
from typing import Any


class NkiDistribution(Distribution):
    def read_text(self, filename: str) -> str | None:
        if filename != "METADATA":
            return None
        return f"Metadata-Version: 2.1\nName: nki\nVersion: {import_module('nki').__version__}\n"

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parents[2] / path
