"""Planned changes to a workspace: data that a dry run shows and a real run applies."""

from __future__ import annotations

import contextlib
import glob
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from neuron_kit.files import write_atomically

Action = Literal["create", "update", "remove", "keep"]
PAST_TENSE = {"create": "created", "update": "updated", "remove": "removed", "keep": "kept"}
LINKED_OUTSIDE = "a link leads out of the workspace"


@dataclass(frozen=True)
class Change:
    action: Action
    #: Relative to the workspace, with forward slashes.
    path: str
    content: bytes = b""
    reason: str | None = None

    def to_json(self) -> dict[str, str | None]:
        return {"action": self.action, "path": self.path, "reason": self.reason}


def read_if_file(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def apply_changes(workspace: Path, changes: Iterable[Change]) -> None:
    for change in changes:
        path = workspace / change.path
        if change.action == "keep":
            continue
        # A process that is killed while writing leaves its draft behind.
        for draft in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.tmp"):
            draft.unlink(missing_ok=True)
        if change.action == "remove":
            path.unlink(missing_ok=True)
            _remove_empty_parents(workspace, Path(change.path))
        else:
            write_atomically(path, change.content)


def _remove_empty_parents(workspace: Path, path: Path) -> None:
    with contextlib.suppress(OSError):
        for folder in path.parents[:-1]:
            (workspace / folder).rmdir()


def describe_changes(changes: Iterable[Change], dry_run: bool) -> list[str]:
    return [
        f"  {'would ' + change.action if dry_run else PAST_TENSE[change.action]} {change.path}"
        + (f": {change.reason}" if change.reason else "")
        for change in changes
    ]
