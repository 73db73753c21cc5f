"""Why a kernel that may well be right could not be loaded here."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator, Mapping
from types import FrameType

from neuron_kit.load.source import Source


class NotLoadable(BaseException):
    """Not an `Exception`: it can surface while a kernel runs, and is never the kernel's fault."""

    def __init__(self, reason: str, file: str | None, line: int | None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.file = file
        self.line = line


class Unavailable(ModuleNotFoundError):
    """A missing module, while the user's `except ImportError` may still deal with it."""


def not_loadable(error: BaseException, sources: Mapping[str, Source]) -> NotLoadable:
    """Placed at the innermost line of the user's code."""
    places = list(_callers(sources))[::-1]
    entry = error.__traceback__
    while entry:
        if entry.tb_frame.f_code.co_filename in sources:
            places.append((entry.tb_frame.f_code.co_filename, entry.tb_lineno))
        entry = entry.tb_next
    return NotLoadable(str(error), *(places[-1] if places else (None, None)))


def is_tried(sources: Mapping[str, Source]) -> bool:
    """Whether the user's line that is running now stands in a `try` that has handlers."""
    for file, line in _callers(sources):
        return any(
            isinstance(node, ast.Try)
            and node.handlers
            and node.lineno <= line < node.handlers[0].lineno
            for node in ast.walk(sources[file].tree)
        )
    return False


def _callers(sources: Mapping[str, Source]) -> Iterator[tuple[str, int]]:
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code.co_filename in sources:
            yield frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
