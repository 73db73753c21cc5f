"""What a spec needs to know about its model."""

from __future__ import annotations

from pathlib import Path
from tempfile import TemporaryDirectory

from neuron_kit.port.generate import generate
from neuron_kit.port.model import Model
from neuron_kit.port.probe import detect
from neuron_kit.port.sizing import Sizing, size_model
from neuron_kit.port.tiny import hollow_model
from neuron_kit.port.traits import Traits

TOKENS = 4096


def survey(model: Model, backend: str) -> tuple[Traits, Sizing | None]:
    if backend == "nxdi":
        # Some gaps show only in generating, and the spec must have a task for each.
        with TemporaryDirectory() as scratch:
            traits = Traits.from_json(dict(generate(model, Path(scratch)).port.traits))
    else:
        traits = detect(model)
    try:
        parameters = hollow_model(model.config).num_parameters()
    except Exception:  # The model's own code failed, and its traits already say how.
        return traits, None
    tokens = min(TOKENS, traits.max_positions or TOKENS)
    return traits, size_model(traits, parameters, "bfloat16", 1, tokens)
