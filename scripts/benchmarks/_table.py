"""Times a table of commands, on the command line and through the MCP server."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks import LAUNCHER, Bench, Figure
from benchmarks._client import serve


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
    with serve(bench, workspace) as ask:

        def call(tool: str, arguments: dict) -> str:
            answer = ask("tools/call", name=tool, arguments=arguments)
            if answer.get("isError"):
                raise SystemExit(f"the tool `{tool}` failed, so no figure:\n{answer}")
            return answer["content"][0]["text"]

        for name, row in chosen.items():
            timed = partial(
                bench.ratio,
                expect=re.compile(row.expected).search,
                prepare=lambda row=row: (prepare(), bench.run(row.before, workspace)),
                floor=row.floor,
                warm_ups=warm_ups,
            )
            command = partial(bench.run, f"{row.variables} {LAUNCHER} {row.command}", workspace)
            yield timed(name, command, limit=row.limit)
            if row.tool:
                yield timed(f"{name}, MCP", partial(call, *row.tool))
