"""What a run of `equivalence` found, and what that proves about a port."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from neuron_kit.port import proofs
from neuron_kit.port.equivalence.compare import Comparison
from neuron_kit.port.equivalence.trials import Trial
from neuron_kit.port.folder import Port
from neuron_kit.port.gaps import CANNOT_LOAD, GAPS_OPEN
from neuron_kit.port.verify import Status


@dataclass(frozen=True)
class Outcome:
    #: They end with the first that diverges.
    results: Sequence[tuple[Trial, Comparison]]
    #: Why the remaining trials could not run, if so.
    unchecked: str | None
    #: What the port's source still marks as missing. Such a port cannot load.
    gaps: Sequence[str]

    @property
    def status(self) -> Status:
        if self.gaps or any(comparison.divergence for _, comparison in self.results):
            return "failed"
        return "unchecked" if self.unchecked else "passed"

    @property
    def reason(self) -> str | None:
        return CANNOT_LOAD if self.gaps else self.unchecked

    def record(self, port: Port, code: str | None, whole: bool) -> None:
        """`whole`: whether float32 was tried both on one rank and on several."""
        if self.gaps:
            proofs.record(port, "equivalence", False, GAPS_OPEN, code)
        if self.reason:
            return
        steps: dict[proofs.Step, str] = {"equivalence": "float32", "equivalence-bf16": "bfloat16"}
        for step, dtype in steps.items():
            if ran := [each for trial, each in self.results if trial.dtype == dtype]:
                if found := ran[-1].divergence:
                    proofs.record(port, step, False, f"{found.module}: {found.cause}", code)
                elif whole or dtype != "float32":
                    proofs.record(port, step, True, "", code)
