"""Verdicts as notices: things to tell an agent once, each with an identity that lasts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from neuron_kit import codes
from neuron_kit.diagnostic import Diagnostic
from neuron_kit.files import digest
from neuron_kit.report import FileReport

Kind = Literal["error", "no-inputs", "information"]

_LINE_REFERENCE = re.compile(r"(?<=line )\d+|(?<=\.py:)\d+(:\d+)?")


@dataclass(frozen=True)
class Notice:
    #: Equal for the same finding, wherever in its file it has moved.
    key: str
    kind: Kind
    #: The file whose verdict this is. The fault itself may lie in a helper.
    file: str
    diagnostic: Diagnostic


def notices_of(report: FileReport) -> tuple[Notice, ...]:
    """Everything that is worth telling about one file, whoever found it."""
    return tuple(_notices(report))


def _notices(report: FileReport) -> Iterator[Notice]:
    repeats: Counter[str] = Counter()
    for diagnostic in report.diagnostics:
        identity = _identity(report.file, diagnostic)
        repeats[identity] += 1
        key = digest(f"{identity}{repeats[identity]}".encode())[:16]
        yield Notice(key, _kind(diagnostic), report.file, diagnostic)


def _kind(diagnostic: Diagnostic) -> Kind:
    if diagnostic.code == codes.NO_EXAMPLE_INPUTS:
        return "no-inputs"
    return "error" if diagnostic.severity == "error" else "information"


def _identity(file: str, diagnostic: Diagnostic) -> str:
    parts = [file, diagnostic.kernel, diagnostic.reported_by, diagnostic.code]
    # A kernel without inputs is the same finding, however its signature changes.
    if diagnostic.code != codes.NO_EXAMPLE_INPUTS:
        parts.append(_LINE_REFERENCE.sub("", diagnostic.message))
        parts.append("".join((diagnostic.source_line or "").split()))
    return ascii(parts)
