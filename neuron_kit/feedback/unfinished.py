"""What `status` and `watch` say about work that is still to come."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from neuron_kit.feedback.snapshots import Snapshot
from neuron_kit.render.text import display_path, printable

FILES_SHOWN = 5


def unfinished_lines(snapshot: Snapshot, base: Path) -> Iterator[str]:
    groups = {"Still checking": snapshot.pending}
    for file, work in sorted(snapshot.awaiting.items()):
        groups.setdefault(f"Awaiting the {work} of", []).append(file)
    for opening, files in groups.items():
        if files:
            names = [printable(display_path(file, base)) for file in files[:FILES_SHOWN]]
            more = len(files) - len(names)
            yield f"{opening} {', '.join(names)}" + (f" and {more} more" if more else "")


def awaiting_json(snapshot: Snapshot, base: Path) -> dict[str, str]:
    return {display_path(file, base): work for file, work in sorted(snapshot.awaiting.items())}
