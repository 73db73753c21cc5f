"""Checks without a new interpreter: a verdict that still holds, or else a warm fork."""

from __future__ import annotations

import threading
from collections.abc import Callable
from pathlib import Path

from neuron_kit.check.request import CheckRequest
from neuron_kit.check.sandbox import check_in_child, preload
from neuron_kit.feedback.digests import ContentCache
from neuron_kit.feedback.opinions import holds
from neuron_kit.feedback.store import Store, kit_fingerprint
from neuron_kit.files import digest
from neuron_kit.report import FileReport

#: Held for a fork and for work that may import, so that no child is forked in mid-import.
IN_PROCESS = threading.Lock()


class WarmChecks:
    def __init__(self, workspace: Path) -> None:
        self._kit = kit_fingerprint()
        #: The watcher's verdicts. They are only read, since its own carry estimates too.
        self._store = Store(workspace)
        self._digests = ContentCache(digest)
        self._last: dict[str, tuple[CheckRequest, FileReport]] = {}
        preload()

    @property
    def outdated(self) -> bool:
        """Whether the kit has been updated under this process."""
        return kit_fingerprint() != self._kit

    def check(self, request: CheckRequest, cancelled: Callable[[], bool]) -> FileReport:
        with IN_PROCESS:
            asked, own = self._last.get(request.file, (None, None))
            for report in (own if asked == request else None, self._store.load(request)):
                if (
                    report
                    and request.file in report.dependencies
                    and holds(report, self._digests.of)
                ):
                    return report
            report = check_in_child(request, cancelled)
            self._last[request.file] = request, report
            return report
