"""What `port analyze` and a spec say about a model."""

from __future__ import annotations

from neuron_kit.port.analysis import analyse
from neuron_kit.port.generate import draft
from neuron_kit.port.model import Model
from neuron_kit.port.sizing import Sizing, size_model
from neuron_kit.port.traits import Traits

TOKENS = 4096


def survey(
    model: Model,
    backend: str = "nxdi",
    dtype: str = "bfloat16",
    batch: int = 1,
    seq_len: int | None = None,
) -> tuple[Traits, Sizing | None]:
    analysis = analyse(model)
    # Some gaps show only in generating.
    traits = draft(model, analysis)[2] if backend == "nxdi" else analysis.traits
    if not analysis.parameters:
        return traits, None
    tokens = seq_len or min(TOKENS, traits.max_positions or TOKENS)
    return traits, size_model(traits, analysis.parameters, dtype, batch, tokens)
