"""`nl.NKIObject`, the base of the classes that a kernel may use."""

from __future__ import annotations

from typing import Any


class NKIObject:
    __slots__ = ()

    def __init__(self, **kwargs: Any) -> None:
        for name, value in kwargs.items():
            setattr(self, name, value)
