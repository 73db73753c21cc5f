"""A workspace's verdicts for `status` and `watch`: from the watcher, or else from this process."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from neuron_kit.feedback import control, protocol
from neuron_kit.report import FileReport

if TYPE_CHECKING:
    from neuron_kit.feedback.verdicts import Verdicts

#: Between two rescans, where no file events can be had.
POLL_SECONDS = 1.0
#: A view waits this long for slow checks before it shows the rest.
SETTLE_SECONDS = 0.3
#: A watcher that a hook is starting at the same moment does not listen yet.
ATTEMPTS, RETRY_SECONDS = 4, 0.3
#: The watcher's last words to a view.
STOPPED = "stopped"


@dataclass(frozen=True)
class Snapshot:
    generation: int
    config_error: str | None
    reports: list[FileReport]
    pending: list[str]
    #: File -> the second opinion that its report still lacks, such as "compile".
    awaiting: dict[str, str]

    @classmethod
    def of(cls, verdicts: Verdicts, patience: float | None = None) -> Snapshot:
        with verdicts.lock:
            reports = verdicts.current(None if patience is None else time.monotonic() + patience)
            in_order = [reports[file] for file in sorted(reports)]
            return cls(
                verdicts.generation,
                verdicts.config_error,
                in_order,
                sorted(verdicts.pending),
                dict(verdicts.awaiting),
            )

    def encode(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def decode(cls, answer: bytes) -> Snapshot:
        fields = json.loads(answer)
        return cls(**{**fields, "reports": list(map(FileReport.from_json, fields["reports"]))})


def current_snapshot(workspace: Path) -> Snapshot:
    """Waits for every check, but for no second opinion."""
    if control.watcher_enabled() and (answer := protocol.ask(workspace, "verdicts")):
        return Snapshot.decode(answer)
    with _own_verdicts(workspace) as verdicts:
        return Snapshot.of(verdicts)


def follow(workspace: Path) -> Iterator[Snapshot]:
    """A snapshot now and after each change, until the watcher is told to stop.

    This keeps the watcher alive, and replaces one that dies.
    """
    failures = 0
    while control.watcher_enabled() and control.is_workspace(workspace) and failures < ATTEMPTS:
        time.sleep(failures * RETRY_SECONDS)
        control.start_watcher(workspace)
        seen = None
        while answer := protocol.ask(workspace, f"follow {-1 if seen is None else seen}"):
            if answer == STOPPED.encode():
                return
            snapshot = Snapshot.decode(answer)
            if snapshot.generation != seen:
                yield snapshot
            seen = snapshot.generation
        failures = failures + 1 if seen is None else 0
    yield from _poll(workspace)


def _poll(workspace: Path) -> Iterator[Snapshot]:
    seen = None
    with _own_verdicts(workspace, lasting=True) as verdicts:
        while workspace.is_dir():
            snapshot = Snapshot.of(verdicts, SETTLE_SECONDS)
            if snapshot.generation != seen:
                yield snapshot
            seen = snapshot.generation
            time.sleep(POLL_SECONDS)


def _own_verdicts(workspace: Path, lasting: bool = False) -> contextlib.closing[Verdicts]:
    from neuron_kit.feedback.verdicts import Verdicts

    return contextlib.closing(Verdicts(workspace, lasting=lasting))
