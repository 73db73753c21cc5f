"""From a log's bytes to the statements in it, without colours and the prefixes of loggers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

#: Bytes. A longer line is read as several.
LONGEST_LINE = 32 << 10
LINES_IN_BLOCK = 128

_ESCAPES = re.compile(r"(?:\x1b|\\x1b|\\u001b|\\033|#033|\ufffd)\[[0-9;?]{0,40}[A-Za-z]|\ufeff|\0")
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d|\ [AP]M)?"
_DATE = r"(?:\d{4}[-/]\w{2,3}[-/]\d\d|\d\d/\d\d/\d{4}|\d\d-\d\d|[A-Z][a-z]{2}\ +\d\d?)"
_LEVEL = r"(?:TRACE|DEBUG|INFO|USER|WARN|WARNING|ERROR|CRITICAL|FATAL)"
_PREFIX = re.compile(
    rf"""\s*(?:
        \.*\[?(?:{_DATE}[ T])?{_TIME}\]?:?(?:\s+\d+(?::\d+)?(?=\s))?   # time, process and thread
      | \[?(?P<level>{_LEVEL})\]?(?::[\w.]+:|:|\s+\d+(?=\s+\[)|(?=\s))
      | (?P<letter>[IWEF])(?:\d{{4}}\ {_TIME}\s+\d+)?\ [\w./-]+:\d+\]   # glog
      | Failed\ compilation\ with\ \[[^\]]*\]:(?=\ *\S)
      | \[?[\w./-]+\.(?:py|cc|cpp):\d+\]
      | \[(?:rank|default)?\ ?\d+(?:,\d+)?\](?:<std\w+>)?:              # torchrun, mpirun
      | \([\w-]+(?:\ \w+)?\ pid=\d+[^)]{{0,40}}\)                       # vLLM, Ray
      | \[(?:neuron[\w.-]*|root|[\w.]*Driver[\w.]*|job\.[\w.]+)\]:
      | \[[\w./-]+\]:(?=\s) | \|\|\w+\|\|: | [\w.-]+\s+\|(?=\s) | E(?=\s{{3}}|$) | [>|-](?=\ [^\[])
    )""",
    re.VERBOSE,
)
_MOST_PREFIXES = 10
_QUIET = {"TRACE", "DEBUG", "INFO", "WARN", "WARNING", "I", "W"}
#: Where a line break stood before a framework collapsed a message's white space.
_LOST_BREAK = re.compile(
    r"""(?:(?<=\^)|(?<=\ note:)|(?<=^note:))\ (?=\S)
      | (?<=\S)\ (?=/[^\s:]{1,400}:\d+:\d+:\ (?:error|warning|note):
                   |-\ \[x\d+\]\ (?:error|warning):|Traceback\ \(most|File\ "[^"]+",\ line\ \d+,\ in
                   |Reason:\ |Instruction:\ I|Opcode:\ )""",
    re.VERBOSE,
)


def read_lines(stream: BinaryIO) -> Iterator[bytes]:
    return iter(partial(stream.readline, LONGEST_LINE), b"")


def blocks(log: Iterable[bytes] | Path) -> Iterator[str]:
    """Whole lines, many at a time, so that dull stretches can be passed over at once."""
    if isinstance(log, Path):
        with log.open("rb") as stream:
            yield from blocks(read_lines(stream))
        return
    lines = iter(log)
    while block := [line.rstrip(b"\r\n") for line in islice(lines, LINES_IN_BLOCK)]:
        yield b"\n".join(block).decode(errors="replace")


def plain_lines(block: str) -> list[str]:
    return _ESCAPES.sub("", block).replace("\r", "\n").split("\n")


def statements(line: str) -> Iterator[tuple[str, str]]:
    """Each statement with its level: "error", "quiet", or "" where no logger gave one."""
    # A message quoted in JSON or by `repr` keeps its breaks as escapes.
    quoted = "\\n" in line and not re.search(r"[A-Z]:\\", line)
    for part in line.replace('\\"', '"').split("\\n") if quoted else [line]:
        level, start = "", 0
        part = part[:LONGEST_LINE]
        for _ in range(_MOST_PREFIXES):
            prefix = _PREFIX.match(part, start)
            if not prefix:
                break
            start = prefix.end()
            if (name := prefix["level"] or prefix["letter"]) and name != "USER":
                level = "quiet" if name in _QUIET else "error"
        for text in _LOST_BREAK.split(part[start:].removeprefix(" ").rstrip()):
            yield text, level
