"""The verdict on every kernel file in a workspace, never older than the bytes on disk."""

from __future__ import annotations

import functools
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from neuron_kit.check.plan import plan_check, site_packages
from neuron_kit.check.request import CheckRequest
from neuron_kit.config import Config, load_config
from neuron_kit.errors import KitError
from neuron_kit.feedback.digests import ContentCache
from neuron_kit.feedback.inventory import Changes, Inventory
from neuron_kit.feedback.jobs import Job, Jobs
from neuron_kit.feedback.store import Store
from neuron_kit.files import digest
from neuron_kit.paths import CONFIG_NAME
from neuron_kit.report import FileReport


class Verdicts:
    """Checks run in the background. Threads that share this hold `lock`, which waiting releases."""

    def __init__(self, workspace: Path, changes: Changes | None = None) -> None:
        self.workspace = workspace.resolve()
        self.config = Config(self.workspace)
        #: While the configuration is broken there are no verdicts: their target would be a guess.
        self.config_error: str | None = None
        #: Up to date as of the last look at the disk.
        self.reports: dict[str, FileReport] = {}
        #: Files whose check has not finished. They have no entry in `reports`.
        self.pending: set[str] = set()
        #: Grows whenever any of the above changes.
        self.generation = 0
        self.lock = threading.Condition()
        self._inventory = Inventory(self.workspace, changes)
        self._digests = ContentCache(digest)
        self._store = Store(self.workspace)
        self._jobs = Jobs(self.lock, self._finish)
        self._settings: object = None
        self._requests: dict[str, CheckRequest] = {}
        #: Each file's last report under its present request. It may be out of date.
        self._last: dict[str, FileReport | None] = {}

    def current(self, deadline: float | None = None) -> dict[str, FileReport]:
        """Account for every finished save, waiting for checks until `deadline` (monotonic)."""
        with self.lock:
            self.catch_up()
            while self._jobs.busy and (deadline is None or time.monotonic() < deadline):
                self.lock.wait_for(
                    lambda: not self._jobs.busy,
                    None if deadline is None else deadline - time.monotonic(),
                )
                self.catch_up()  # files may have been saved meanwhile
            return dict(self.reports)

    def catch_up(self) -> None:
        """Look at the disk, and start the checks that are due."""
        with self.lock:
            self._read_settings()
            self._inventory.catch_up()
            self._reconcile()

    def follow_events(self) -> None:
        """Like `catch_up`, but only as far as file events tell."""
        with self.lock:
            changed = self._read_settings()
            if self._inventory.follow_events() or changed:
                self._reconcile()

    def close(self) -> None:
        """End the checks that still run."""
        self._jobs.close()

    def _read_settings(self) -> bool:
        config_digest = self._digests.of(str(self.workspace / CONFIG_NAME))
        settings = (config_digest, site_packages(self.workspace))
        if settings == self._settings:
            return False
        self._settings = settings
        try:
            self.config, self.config_error = load_config(self.workspace), None
        except KitError as error:
            self.config_error = str(error)
        self._inventory.exclude(self.config.exclude)
        self._requests.clear()
        self._last.clear()
        self._announce()
        return True

    def _reconcile(self) -> None:
        on_disk = functools.cache(self._digests.of)
        files = [] if self.config_error else self._kernel_files()
        if self.config_error is None and self._requests.keys() != set(files):
            self._plan(files)
        reports, due = {}, {}
        for file in files:
            last = self._last[file]
            if last and _holds(last, on_disk):
                reports[file] = last
            else:
                known = (file, *(last.dependencies if last else ()))
                due[file] = Job(self._requests[file], {path: on_disk(path) for path in known})
        self._jobs.want(due)
        if reports != self.reports or set(due) != self.pending:
            self.reports, self.pending = reports, set(due)
            self._announce()

    def _kernel_files(self) -> list[str]:
        named = {str(entry.file) for entry in self.config.kernels if os.path.isfile(entry.file)}
        found = self._inventory.files
        return sorted(named.union(os.path.realpath(f) if os.path.islink(f) else f for f in found))

    def _plan(self, files: list[str]) -> None:
        for file in self._requests.keys() - set(files):
            del self._requests[file], self._last[file]
        for file in files:
            if file not in self._requests:
                request = self._requests[file] = plan_check(Path(file), self.config)
                self._last[file] = self._store.load(request)
        self._store.keep(files)

    def _finish(self, job: Job, report: FileReport) -> None:
        self._last[job.request.file] = report
        if all(kernel.checked_by for kernel in report.kernels):  # else the check itself failed
            self._store.save(job.request, report)
        if self._jobs.busy and _holds(report, self._digests.of):
            # Reconciling after each of many checks would take quadratic time.
            self.reports[job.request.file] = report
            self.pending.discard(job.request.file)
            self._announce()
        else:
            self._reconcile()

    def _announce(self) -> None:
        self.generation += 1
        self.lock.notify_all()


def _holds(report: FileReport, on_disk: Callable[[str], str | None]) -> bool:
    return all(on_disk(path) == found for path, found in report.dependencies.items())
