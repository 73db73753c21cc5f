"""The three pages of a model's spec."""

from __future__ import annotations

import json

from jinja2 import Environment, PackageLoader, StrictUndefined

from neuron_kit.port import description
from neuron_kit.port.device.requirements import RELEASE
from neuron_kit.port.sizing import BUILT_INTO_NXDI, Sizing
from neuron_kit.port.spec.markdown import code, command, prose
from neuron_kit.port.spec.plan import Task, waves
from neuron_kit.port.spec.store import FILES
from neuron_kit.port.traits import Traits


def render_pages(
    model: str, port: str, backend: str, traits: Traits, sizing: Sizing | None, tasks: list[Task]
) -> dict[str, str]:
    environment = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(code=code, prose=prose, command=command)
    graph = [{"id": number, "tasks": wave} for number, wave in enumerate(waves(tasks))]
    values = {
        "model": model,
        "port": port,
        "nxdi": backend == "nxdi",
        "traits": traits,
        "built_in": traits.model_type in BUILT_INTO_NXDI,
        "release": RELEASE,
        "sizing": sizing,
        "describe": description,
        "tasks": tasks,
        "graph": json.dumps({"waves": graph}),
    }
    return {name: environment.get_template(f"{name}.j2").render(values) for name in FILES}
