"""The compiler as a second opinion. Nothing of it is imported unless the user has an SDK."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from neuron_kit import codes
from neuron_kit.check.request import CheckRequest
from neuron_kit.errors import KitError
from neuron_kit.report import FileReport
from neuron_kit.sdk.settings import Choice, machine_of, recorded

if TYPE_CHECKING:
    from neuron_kit.sdk.machine import Machine


@dataclass(frozen=True)
class Compiler:
    #: Or why the user's settings name none that can be used.
    machine: Machine | str
    identity: Choice | str
    work = "compile"
    description = "a compile by neuronx-cc"

    def applies_to(self, report: FileReport) -> bool:
        bare = {d.kernel for d in report.diagnostics if d.code == codes.NO_EXAMPLE_INPUTS}
        return any(kernel.name and kernel.name not in bare for kernel in report.kernels)

    def recall(self, request: CheckRequest, report: FileReport) -> FileReport | None:
        if isinstance(self.machine, str):
            return None
        from neuron_kit.sdk.compile import cached_report

        try:
            return cached_report(request, report, self.machine)
        except (KitError, OSError):  # `review` meets the same fault, and reports it.
            return None

    def review(
        self, request: CheckRequest, report: FileReport, cancelled: Callable[[], bool]
    ) -> FileReport:
        if isinstance(self.machine, str):
            raise KitError(self.machine)
        from neuron_kit.sdk.compile import compile_file

        return compile_file(request, report, self.machine, cancelled)


def compiler_for(workspace: Path) -> Compiler | None:
    try:
        choice = recorded(workspace)
        machine = machine_of(choice)
    except KitError as error:
        return Compiler(str(error), str(error))
    return Compiler(machine, choice) if machine else None
