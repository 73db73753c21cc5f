"""Where a module's source is, and every path whose appearance would change the answer."""

from __future__ import annotations

import os
from collections.abc import Iterable
from importlib.machinery import EXTENSION_SUFFIXES
from typing import NamedTuple


class Location(NamedTuple):
    #: None for a package without `__init__.py`.
    file: str | None
    #: Where its submodules are. Empty unless it is a package.
    folders: tuple[str, ...] = ()

    @property
    def is_compiled(self) -> bool:
        return self.file is not None and not self.file.endswith(".py")


def locate(name: str, folders: Iterable[str], missing: dict[str, str | None]) -> Location | None:
    """Search in Python's order, and note in `missing` the files that were not there."""
    portions = []
    for folder in folders:
        base = os.path.join(folder, name)
        for found in Location(os.path.join(base, "__init__.py"), (base,)), Location(f"{base}.py"):
            assert found.file
            if os.path.isfile(found.file):
                return found
            missing[found.file] = None
        for suffix in EXTENSION_SUFFIXES:
            if os.path.isfile(base + suffix):
                return Location(base + suffix)
        if os.path.isdir(base):
            portions.append(base)
    return Location(None, tuple(portions)) if portions else None


def package_root(file: str) -> tuple[str, list[str]]:
    """The folder above a file's outermost package, and the parts of its module name from there."""
    folder, name = os.path.split(os.path.splitext(file)[0])
    parts = [] if name == "__init__" else [name]
    while is_package(folder) and os.path.basename(folder):
        folder, name = os.path.split(folder)
        parts.insert(0, name)
    return folder, parts


def is_package(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, "__init__.py"))


def is_installed(path: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))


def linked_folders(site_packages: str) -> list[str]:
    """The folders that `pip install -e` lists in `.pth` files. Their code lines are not run."""
    folders: list[str] = []
    try:
        for name in sorted(os.listdir(site_packages)):
            if name.endswith(".pth"):
                with open(os.path.join(site_packages, name), "rb") as file:
                    lines = filter(None, os.fsdecode(file.read()).splitlines())
                folders += (os.path.normpath(os.path.join(site_packages, line)) for line in lines)
    except OSError:
        pass
    return list(filter(os.path.isdir, folders))
