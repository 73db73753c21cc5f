"""What the subjects of scripts/conformance share."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Outcome:
    text: str
    #: The same results, for `--format json`.
    figures: dict[str, object]
    #: One sentence for each target that was not met.
    misses: list[str]


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Aligned, so that it reads in a terminal and can be pasted into the docs."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)
