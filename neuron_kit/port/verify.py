"""Hold a port's logits and weights against Hugging Face's, at each tensor-parallel degree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from neuron_kit.port.cpu import Entry, PortError, Runner

if TYPE_CHECKING:
    from neuron_kit.port.folder import Port
    from neuron_kit.port.trial import Trial

Status = Literal["passed", "failed", "unchecked"]
EXIT_STATUS = {"passed": 0, "failed": 1, "unchecked": 2}
DEGREES = (1, 2)


@dataclass(frozen=True)
class Run:
    tp: int
    status: Status
    problems: list[str]
    #: None if the port gave no logits, or none that are finite and of the right shape.
    prefill_error: float | None = None
    decode_error: float | None = None
    tolerance: float | None = None
    #: The share of the reference's greedy tokens that the port generates before it differs.
    greedy_match: float | None = None
    missing_weights: list[str] = field(default_factory=list)
    unused_weights: list[str] = field(default_factory=list)
    #: Whether the tiny model had the real attention window, which is longer than the sequence.
    long_window: bool = False


@dataclass(frozen=True)
class Verdict:
    runs: list[Run]
    #: Why nothing ran, if so.
    reason: str | None = None
    #: What the port's source still marks as missing. Such a port cannot load.
    gaps: list[str] = field(default_factory=list)

    @property
    def status(self) -> Status:
        statuses = {run.status for run in self.runs}
        if "failed" in statuses or self.gaps:
            return "failed"
        return "passed" if statuses == {"passed"} else "unchecked"

    @property
    def max_logit_error(self) -> float | None:
        errors = [error for run in self.runs for error in (run.prefill_error, run.decode_error)]
        return None if None in errors else max((error or 0.0 for error in errors), default=None)

    @property
    def summary(self) -> str:
        if self.reason:
            return self.reason
        if self.status == "passed":
            degrees = " and ".join(f"tp={run.tp}" for run in self.runs if not run.long_window)
            error = self.max_logit_error
            return f"logit error {error:.1e} at {degrees}, and every weight is accounted for"
        first = next(run for run in self.runs if run.status == self.status)
        return f"at tp={first.tp}, {first.problems[0].splitlines()[0].removesuffix(':')}"

    def to_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "max_logit_error": self.max_logit_error,
            "first_divergence": None,
            **asdict(self),
        }


def verify(
    runner: Runner, port: Port | Entry, trial: Trial, degrees: Sequence[int] = DEGREES
) -> Verdict:
    runs = [_run(runner, port, trial, tp) for tp in degrees]
    if trial.long_window and runs[0].status == "passed":
        run = _run(runner, port, trial.long_window, degrees[0])
        problems = [f"with a window longer than the sequence, {text}" for text in run.problems]
        runs.append(replace(run, problems=problems, long_window=True))
    return Verdict(runs)


def _run(runner: Runner, port: Port | Entry, trial: Trial, tp: int) -> Run:
    from neuron_kit.port.equivalence import metrics

    try:
        recording = runner.run(
            port,
            trial.checkpoint,
            trial.tokens,
            trial.prompt_length,
            tp,
            trust_remote_code=trial.remote_code,
        )
    except PortError as error:
        return Run(tp, "unchecked" if error.device_only else "failed", [str(error)])
    ours, theirs = recording.logits, trial.logits
    # A vocabulary padded for sharding is sound as long as the padding can never be chosen.
    width = theirs.shape[-1]
    if ours.shape[-1] > width and bool((ours[:, width:] < -1e30).all()):
        ours = ours[:, :width]
    figures = metrics.measure(ours, theirs)
    prefill = metrics.logit_error(ours[:1], theirs[:1])
    decode = metrics.logit_error(ours[1:], theirs[1:])

    problems = []
    if recording.missing:
        problems.append(f"no weight fills {_some(recording.missing)}")
    if recording.unused:
        problems.append(f"no parameter takes {_some(recording.unused)}")
    if ours.shape != theirs.shape:
        problems.append(f"the port gives {ours.shape[-1]} logits for a vocabulary of {width}")
    elif not ours.isfinite().all():
        problems.append("the logits hold NaN or infinity")
    elif prefill > figures.tolerance:
        problems.append("the logits differ from prefill on")
    elif not figures.passed:
        problems.append("prefill matches and cached decoding differs: check positions and masks")
    return Run(
        tp,
        "failed" if problems else "passed",
        problems,
        metrics.finite_or_none(prefill),
        metrics.finite_or_none(decode),
        figures.tolerance,
        figures.greedy_match if trial.greedy else None,
        recording.missing,
        recording.unused,
    )


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
