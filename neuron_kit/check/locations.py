"""Put a diagnostic on a line or a node of the user's source."""

from __future__ import annotations

import ast
import functools
from dataclasses import replace

from neuron_kit.diagnostic import Diagnostic
from neuron_kit.load.source import Source


def located(found: Diagnostic, source: Source, where: ast.expr | ast.stmt | int) -> Diagnostic:
    line = where if isinstance(where, int) else where.lineno
    text = line_of(source, line)
    column, end = len(text) - len(text.lstrip()), len(text.rstrip())
    if not isinstance(where, int):
        column = _characters(text, where.col_offset)
        if where.end_lineno == line and where.end_col_offset is not None:
            end = _characters(text, where.end_col_offset)
    return replace(
        found,
        file=str(source.path),
        line=line,
        column=column + 1,
        end_column=end + 1,
        source_line=text,
    )


def line_of(source: Source, line: int) -> str:
    lines = _lines(source.text)
    return lines[line - 1] if 0 < line <= len(lines) else ""


@functools.lru_cache(maxsize=16)
def _lines(text: str) -> list[str]:
    # Not `splitlines`, which also splits at form feeds and other marks that Python reads past.
    return text.split("\n")


def _characters(text: str, offset: int) -> int:
    """The syntax tree counts UTF-8 bytes."""
    return len(text.encode()[:offset].decode(errors="ignore"))
