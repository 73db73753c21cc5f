"""The verdict on each kernel of one file. This runs user code, so it belongs in the child."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from neuron_kit import codes, nki
from neuron_kit.check.calls import check_call
from neuron_kit.check.cases import BadCase, Case, ask_for_inputs, choose_cases
from neuron_kit.check.findings import Findings
from neuron_kit.check.locations import located
from neuron_kit.check.reach import Function, definition_of, function_named
from neuron_kit.check.request import CheckRequest
from neuron_kit.check.static import legacy_kernel, static_findings
from neuron_kit.check.stops import Stop, explain_stop
from neuron_kit.diagnostic import Diagnostic
from neuron_kit.load.guard import Refused, guarded
from neuron_kit.load.kernels import KernelSite, find_kernels
from neuron_kit.load.loader import Loader, NotLoadable
from neuron_kit.load.source import Source, SourceFault, read_source
from neuron_kit.nki.source import diagnose_exception
from neuron_kit.report import KernelVerdict
from neuron_kit.target import Target


class Reporter(Protocol):
    def read(self, digests: Mapping[str, str | None]) -> None:
        """The verdict rests on these files."""

    def begin(self) -> None:
        """Work on the next kernel starts."""

    def verdict(self, kernel: KernelVerdict, diagnostics: Sequence[Diagnostic]) -> None: ...

    def bug(self) -> None:
        """The exception being handled is the kit's own fault."""


def check_file(request: CheckRequest, reporter: Reporter, finished: int, stop: Stop | None) -> None:
    """Report on the kernels after the first `finished`. `stop` ended the last try at the next."""
    try:
        source = read_source(Path(request.file))
    except SourceFault as fault:
        broken = KernelVerdict(request.file, None, None, "failed", request.default.target)
        reporter.verdict(broken, [fault.diagnostic])
        return
    reporter.read({request.file: source.digest})
    kernels = _kernels(source, request)
    for kernel, site in kernels[finished:]:
        reporter.begin()
        others = [other for other, _ in kernels if other is not kernel]
        _KernelCheck(request, reporter, kernel, site).run(others, stop)
        stop = None


def _kernels(source: Source, request: CheckRequest) -> list[tuple[Function, KernelSite | None]]:
    """Decorated functions, and plain ones that the options or the configuration name."""
    sites: dict[str, KernelSite | None] = {site.name: site for site in find_kernels(source)}
    for name in request.named:
        sites.setdefault(name, None)
    if request.kernel:
        sites = {request.kernel: sites.get(request.kernel)}
    functions = (
        (function_named(source, name, site.line if site else None), site)
        for name, site in sites.items()
    )
    return [(function, site) for function, site in functions if function]


class _KernelCheck:
    def __init__(
        self, request: CheckRequest, reporter: Reporter, kernel: Function, site: KernelSite | None
    ) -> None:
        self._request = request
        self._reporter = reporter
        self._kernel = kernel
        self._site = site
        self._name = site.name if site else kernel.node.name
        self._target = request.plan_for(self._name).target
        self._loader = Loader(request.search_paths)
        self._findings = Findings()
        self._loaded: object = None

    def run(self, others: Sequence[Function], stop: Stop | None) -> None:
        if self._site and self._site.legacy:
            self._findings.add(legacy_kernel(self._kernel, self._target), complete=False)
        else:
            if stop:
                self._explain(stop)
            else:
                self._try_cases(others)
            sources = self._sources()
            kernel = definition_of(self._loaded, sources) or self._kernel
            self._findings.add_static(static_findings(kernel, self._target, sources))
        status, reason, diagnostics = self._findings.conclude(self._sources())
        line = self._site.line if self._site else self._kernel.node.lineno
        self._reporter.verdict(
            KernelVerdict(
                self._request.file, self._name, line, status, self._target, reason=reason
            ),
            [replace(found, kernel=self._name) for found in diagnostics],
        )

    def _sources(self) -> dict[str, Source]:
        return {self._request.file: self._kernel.source, **self._loader.sources}

    def _explain(self, stop: Stop) -> None:
        sources = self._sources()
        for file in {file for file, _ in stop.frames} - sources.keys():
            with contextlib.suppress(SourceFault):
                sources[file] = read_source(Path(file))
        at_kernel = self._kernel.place(stop.diagnostic(self._request.file))
        self._findings.add(explain_stop(stop, at_kernel, sources), complete=False)

    def _try_cases(self, others: Sequence[Function]) -> None:
        comments = self._site.inputs if self._site else ()
        cases = choose_cases(self._request, self._name, self._kernel, comments, others)
        if not cases:
            self._findings.add(ask_for_inputs(self._kernel), complete=False)
        nki.install(self._target)
        _describe_target(self._target)
        for case in cases:
            self._try(case, several=len(cases) > 1)

    def _try(self, case: Case, several: bool) -> None:
        """Whatever the user's code does, it ends as a finding."""
        try:
            with guarded():
                self._call(case, several)
            return
        except BadCase as fault:
            found = case.blame(str(fault), self._kernel)
        except SourceFault as fault:
            found = fault.diagnostic
        except NotLoadable as fault:
            found = self._not_analysed(fault.reason, fault.file, fault.line)
        except Refused as refusal:
            at = diagnose_exception(refusal)
            found = self._not_analysed(str(refusal), at.file, at.line)
        except SystemExit as error:
            found = self._raised(
                error,
                codes.INTERPRETER_STOPPED,
                f"the kernel ends the program with `sys.exit({_shown(error.code)})`",
                "a kernel must return: use `assert` to refuse arguments",
            )
        except MemoryError as error:
            found = self._raised(
                error,
                codes.LIMIT_EXCEEDED,
                f"the check ran out of its {self._request.memory_limit >> 20:,} MiB of memory",
                "tensors take no memory here: look for a Python list or array that grows",
            )
        except BaseException as error:
            found = diagnose_exception(error)
            if found.file not in self._sources():
                self._reporter.bug()
                found = self._not_analysed(f"a bug in neuron-kit ({error!r})")
        finally:
            self._reporter.read(self._loader.dependencies)
        self._findings.add(found, complete=False)

    def _call(self, case: Case, several: bool) -> None:
        if self._loaded is None:
            self._loaded = self._loader.load(self._kernel.source, self._name)
        for arguments in case.arguments(self._loader):
            self._reporter.read(self._loader.dependencies)
            result = check_call(self._loaded, arguments, self._target)
            for found in result.diagnostics:
                if found.code == codes.BAD_EXAMPLE_INPUTS and not found.file:
                    found = case.blame(found.message, self._kernel, found.help)
                elif several:
                    found = replace(found, notes=(*found.notes, case.note()))
                self._findings.add(found if found.file else self._kernel.place(found))
            if result.unchecked:
                self._findings.leave_unchecked(result.unchecked)

    def _not_analysed(
        self, reason: str, file: str | None = None, line: int | None = None
    ) -> Diagnostic:
        found = Diagnostic(codes.NOT_ANALYSED, "note", reason)
        source = self._sources().get(str(file))
        return located(found, source, line) if source and line else self._kernel.place(found)

    def _raised(self, error: BaseException, code: str, message: str, advice: str) -> Diagnostic:
        found = replace(diagnose_exception(error), code=code, message=message, help=advice)
        return found if found.file else self._kernel.place(found)


def _shown(status: object) -> str:
    return "" if status is None else repr(status)


def _describe_target(target: Target) -> None:
    """Kernels choose their tiling by the variables that tell the real `nki` its target."""
    os.environ["NEURON_PLATFORM_TARGET_OVERRIDE"] = target.target
    os.environ["NEURON_LOGICAL_NC_CONFIG"] = str(target.lnc)
