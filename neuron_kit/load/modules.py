"""Module objects that do their work only when an attribute is asked for."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType


class LazyModule(ModuleType):
    """`resolve` gives the attributes that the namespace lacks, or raises AttributeError."""

    __slots__ = ("__resolve",)

    def __init__(self, name: str, resolve: Callable[[str], object]) -> None:
        super().__init__(name)
        self.__resolve = resolve

    def __getattribute__(self, name: str) -> object:
        # Even a name in the namespace may be half made: another name's slice can stop before
        # the statements that change it.
        if name.startswith("_LazyModule") or name in _OWN:
            return super().__getattribute__(name)
        return self.__resolve(name)


#: What `inspect`, `warnings` and the import system ask of every module in `sys.modules`.
_OWN = frozenset(
    {"__class__", "__dict__", "__doc__", "__file__", "__loader__", "__name__", "__package__"}
    | {"__path__", "__spec__", "__wrapped__", "__warningregistry__"}
)
