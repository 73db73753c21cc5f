"""The checks that are due: a few at a time, newest save first, and cancelled when outdated."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from neuron_kit import codes
from neuron_kit.check.request import CheckRequest
from neuron_kit.diagnostic import Diagnostic
from neuron_kit.feedback.digests import ContentCache, signature
from neuron_kit.files import digest
from neuron_kit.report import FileReport, KernelVerdict

#: More than one, so that an endless loop does not hold up the next save.
WORKERS = 3


@dataclass
class Job:
    request: CheckRequest
    #: The digests of the files that the check is known to read, from before it starts.
    sources: dict[str, str | None]
    cancelled: bool = field(default=False, compare=False)


class Jobs:
    """`lock` is held by the callers of `want`, and while `finish` is called."""

    def __init__(
        self, lock: threading.Condition, finish: Callable[[Job, FileReport], None]
    ) -> None:
        self._lock = lock
        self._finish = finish
        self._waiting: list[Job] = []
        self._running: dict[str, Job] = {}
        self._workers = 0
        self._closed = False

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def want(self, jobs: dict[str, Job]) -> None:
        """Make these the only jobs. One that is already running carries on."""
        for file, job in list(self._running.items()):
            if jobs.get(file) != job:
                self._running.pop(file).cancelled = True
        due = [job for file, job in jobs.items() if file not in self._running]
        self._waiting = [] if self._closed else sorted(due, key=_saved_at)
        for _ in range(min(len(self._waiting), WORKERS - self._workers)):
            _preload()
            threading.Thread(target=self._work, daemon=True).start()
            self._workers += 1

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self.want({})
            self._lock.wait_for(lambda: not self._workers, timeout=2)

    def _work(self) -> None:
        with self._lock:
            try:
                while self._waiting:
                    self._run(self._waiting.pop())
            finally:
                self._workers -= 1
                self._lock.notify_all()

    def _run(self, job: Job) -> None:
        self._running[job.request.file] = job
        self._lock.release()
        try:
            report = _check(job)
        finally:
            self._lock.acquire()
        if report and not job.cancelled:
            del self._running[job.request.file]
            self._finish(job, report)


def _preload() -> None:
    """Import in one thread, so that no child is forked in the middle of another's import."""
    from neuron_kit.check.sandbox import preload

    preload()


def _saved_at(job: Job) -> int:
    return (signature(job.request.file) or (0,))[0]


def _check(job: Job) -> FileReport | None:
    from neuron_kit.check.sandbox import check_in_child

    before = {path: signature(path) for path in job.sources}
    try:
        report = check_in_child(job.request, lambda: job.cancelled)
    except Exception as error:
        if job.cancelled:
            return None
        report = _not_analysed(job, error)
    # A source that the check could not read has no digest in the report, and would look changed
    # for ever. One that stood still throughout is what the check saw.
    file = job.request.file
    dependencies = {file: job.sources[file], **report.dependencies}
    for path, found in job.sources.items():
        differs = dependencies.get(path, found) != found
        if differs and signature(path) == before[path] and ContentCache(digest).of(path) == found:
            dependencies[path] = found
    return replace(report, dependencies=dependencies)


def _not_analysed(job: Job, error: Exception) -> FileReport:
    from neuron_kit.failures import log_failure

    file = job.request.file
    log_failure(f"check {file}", job.request.folder)
    reason = f"neuron-kit could not run the check ({error!r})"
    verdict = KernelVerdict(file, None, None, "unchecked", job.request.default.target, (), reason)
    advice = "`neuron-kit doctor` shows the details"
    note = Diagnostic(codes.NOT_ANALYSED, "note", reason, file, help=advice)
    return FileReport(file, (verdict,), (note,), job.sources)
