"""The result of `port verify`, for the terminal."""

from __future__ import annotations

from neuron_kit.port.verify import Run, Verdict
from neuron_kit.render.text import printable


def render_verdict(verdict: Verdict, facts: dict[str, str | None]) -> str:
    lines = [printable(gap) for gap in verdict.gaps]
    if facts:
        lines.append(
            f"{facts['model']}, {facts['weights']} weights, float32, "
            f"NxD Inference {facts['nxdi']} on the CPU"
        )
    said: list[str] = []
    for run in verdict.runs:
        lines.append(f"  tp={run.tp}  {run.status:<9} {_figures(run)}".rstrip())
        repeated = run.problems and run.problems == said
        lines += [f"        {problem}" for problem in (["the same"] if repeated else run.problems)]
        said = run.problems
    if facts.get("reference_text"):
        lines.append(f"  Hugging Face continues the prompt with: {facts['reference_text']!r}")
    if note := facts.get("nxdi_note"):
        lines.append(note)
    lines.append(f"{verdict.status}: {verdict.summary}")
    if any(run.status == "failed" and run.prefill_error is not None for run in verdict.runs):
        lines.append("`neuron-kit equivalence` names the first module that diverges.")
    return "\n".join(lines)


def _figures(run: Run) -> str:
    if run.prefill_error is None or run.decode_error is None:
        return ""
    greedy = "" if run.greedy_match is None else f", greedy match {run.greedy_match:.0%}"
    window = ", with the model's own window" if run.long_window else ""
    return (
        f"prefill {run.prefill_error:.1e}, decode {run.decode_error:.1e} "
        f"(limit {run.tolerance:.1e}){greedy}{window}"
    )
