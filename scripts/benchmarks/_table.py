"""Times a table of commands, on the command line and through the MCP server."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks import LAUNCHER, Bench, Figure
from benchmarks._client import serve

#: These run a command, after which the server starts a process for the next one. An agent thinks
#: for longer than that takes.
COMMAND_TOOLS, REST_SECONDS = ("estimate", "verify", "compile", "profile", "port"), 0.12


@dataclass(frozen=True)
class Row:
    command: str
    #: A regular expression that the output must match.
    expected: str
    #: The MCP tool that does the same, and its arguments.
    tool: tuple[str, dict] | None = None
    #: As for `Bench.ratio`.
    floor: str = ""
    #: For the command line, on the usual input.
    limit: float | None = None
    #: A shell command to run before each sample.
    before: str = ":"
    name: str = ""
    variables: str = ""


def time_rows(
    bench: Bench,
    workspace: Path,
    rows: Iterable[Row],
    subject: str = "",
    prepare: Callable[[], object] = lambda: None,
    warm_ups: int = 1,
) -> Iterator[Figure]:
    named = {", ".join(filter(None, [row.name or row.command, subject])): row for row in rows}
    chosen = {name: row for name, row in named.items() if re.search(bench.only, name)}
    if not chosen:
        return

    def ready(row: Row, rest: float) -> None:
        time.sleep(rest)
        prepare()
        bench.run(row.before, workspace)

    with serve(bench, workspace) as ask:

        def call(tool: str, arguments: dict) -> str:
            answer = ask("tools/call", name=tool, arguments=arguments)
            if answer.get("isError"):
                raise SystemExit(f"the tool `{tool}` failed, so no figure:\n{answer}")
            return answer["content"][0]["text"]

        for name, row in chosen.items():
            expect = re.compile(row.expected).search
            timed = partial(bench.ratio, expect=expect, floor=row.floor, warm_ups=warm_ups)
            command = partial(bench.run, f"{row.variables} {LAUNCHER} {row.command}", workspace)
            yield timed(name, command, limit=row.limit, prepare=partial(ready, row, 0))
            if row.tool:
                rest = REST_SECONDS * (row.tool[0] in COMMAND_TOOLS)
                tool = partial(call, *row.tool)
                yield timed(f"{name}, MCP", tool, prepare=partial(ready, row, rest))
                time.sleep(rest)
