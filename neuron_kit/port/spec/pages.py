"""The three pages of a model's spec."""

from __future__ import annotations

from neuron_kit.port import description
from neuron_kit.port.device.requirements import RELEASE
from neuron_kit.port.sizing import BUILT_INTO_NXDI, Sizing
from neuron_kit.port.traits import Traits
from neuron_kit.specs.pages import render
from neuron_kit.specs.tasks import Task


def render_pages(
    model: str, port: str, backend: str, traits: Traits, sizing: Sizing | None, tasks: list[Task]
) -> dict[str, str]:
    values = {
        "model": model,
        "port": port,
        "nxdi": backend == "nxdi",
        "traits": traits,
        "built_in": traits.model_type in BUILT_INTO_NXDI,
        "release": RELEASE,
        "sizing": sizing,
        "describe": description,
    }
    return render(__package__, "templates", tasks, **values)
