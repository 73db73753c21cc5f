"""Read the traits of an MLP, or of a block of experts."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from neuron_kit.port.probe.fitting import Findings, Gap, same, template
from neuron_kit.port.probe.hollow import LENGTH, Event, first
from neuron_kit.port.probe.reference import ACTIVATE, Reference
from neuron_kit.port.probe.weights import canonical_weights, select
from neuron_kit.port.tiny import TOP_K, setting
from neuron_kit.port.traits import Experts, Layout, Traits, Weight

_FUSED: list[tuple[Layout, Layout]] = [
    ("first_half", "second_half"),
    ("second_half", "first_half"),
    ("even", "odd"),
]
_PROJECTIONS = {"gate": "gate_proj|w1", "up": "up_proj|w3", "down": "down_proj|w2"}
#: Inside a block of experts, roles are guessed from names, and then tried on the tiny model.
_ROLES: list[tuple[str, str, dict[str, Any]]] = [
    (r"(gate|router)(\.layer|\.wg)?", "router", {}),
    (r"shared_expert_gate", "shared_router", {}),
    *((rf"experts\.0\.({n})", f"experts.{{expert}}.{r}", {}) for r, n in _PROJECTIONS.items()),
    *((rf"shared_(experts?|mlp)\.({n})", f"shared.{r}", {}) for r, n in _PROJECTIONS.items()),
    ("input_linear", "experts.{expert}.gate", {"stacked": True, "layout": "first_half"}),
    ("input_linear", "experts.{expert}.up", {"stacked": True, "layout": "second_half"}),
    ("output_linear", "experts.{expert}.down", {"stacked": True}),
]


def mlp_width(linears: list[Event]) -> int | None:
    """None unless the projections agree on one."""
    *ups, down = linears
    width = down.input.shape[-1]
    return width if ups and all(up.output.shape[-1] in (width, 2 * width) for up in ups) else None


def read_mlp(found: Findings, module: Any, linears: list[Event], norms: list[Event]) -> None:
    *ups, down = linears
    width = down.input.shape[-1]
    # A norm inside the MLP is a gap in the layer's wiring, and must not hide the activation.
    inner = next((n.input for n in norms if same(n.output, down.input, 0)), down.input)
    forms: list[dict[str, tuple[Event, Layout]]] = []
    if len(ups) == 2:
        forms = [{"gate": (a, "whole"), "up": (b, "whole")} for a, b in (ups, ups[::-1])]
    elif len(ups) == 1 and ups[0].output.shape[-1] == 2 * width:
        forms = [{"gate": (ups[0], a), "up": (ups[0], b)} for a, b in _FUSED]
    elif len(ups) == 1:
        forms = [{"up": (ups[0], "whole")}]
    for (name, activate), form in itertools.product(_activations(module), forms):
        parts = [select(e.output.reshape(LENGTH, -1).T, at, "", 0, 0).T for e, at in form.values()]
        if same(activate(parts[0]) * (parts[1] if "gate" in form else 1), inner, 5e-6):
            found.note(module, gated="gate" in form)
            for role, (event, layout) in {**form, "down": (down, "whole")}.items():
                found.map(role, event, layout)
            if name not in ACTIVATE:
                raise Gap("MLP", f"Its activation, {name}, is not a known one.", module)
            found.note(module, activation=name)
            return
    raise Gap("MLP", "The MLP is not a plain or gated one with a known activation.", module)


def _activations(module: Any) -> Iterator[tuple[str, Callable[[Any], Any]]]:
    """The known ones, then the MLP's own modules, which show its form if not its formula."""
    yield from ACTIVATE.items()
    for child in module.children():
        if all(parameter.numel() == 1 for parameter in child.parameters()):
            yield type(child).__name__, partial(_applied, child)


def _applied(module: Any, x: torch.Tensor) -> torch.Tensor:
    with suppress(Exception):  # It may be no activation at all.
        return first(module.forward(x.clone())).view_as(x)
    return x * torch.nan


def read_experts(found: Findings, event: Event) -> int:
    """Finds sizes and weights, and returns one expert's width. `fit_routing` finds the rest."""
    path = template(event.name)
    shapes = {}
    for key, parameter in event.module.named_parameters():
        owner, _, part = key.rpartition(".")
        for pattern, role, layout in _ROLES:
            if part in ("weight", "bias") and re.fullmatch(pattern, owner):
                source = f"{path}.{key.replace('.0.', '.{expert}.')}"
                found.weight(f"{role}.{part}", Weight(source, **layout))
                shapes[f"{role}.{part}"] = parameter.shape
    router, down = shapes.get("router.weight"), shapes.get("experts.{expert}.down.weight")
    top_k = setting(found.model.config, TOP_K)
    if not (router and down and top_k):
        why = "The experts' weights are in no known layout, or there is no linear top-k router."
        raise Gap("experts", why, event.module)
    shared_size = shapes.get("shared.down.weight", [0])[-1]
    gate = "shared_router.weight" in shapes
    found.note(event.module, experts=Experts(router[0], top_k, "softmax", True, shared_size, gate))
    if "experts.{expert}.gate.weight" in shapes:
        found.values.setdefault("gated", True)
    return int(down[-1])


@torch.no_grad()
def fit_routing(traits: Traits, tiny: Any, index: int, block: Any) -> Traits:
    """Tries each kind of routing against the tiny model's block in layer `index`."""
    assert traits.experts
    weights = canonical_weights(traits, tiny.state_dict())
    x = torch.randn(1, LENGTH, traits.hidden_size)
    seen = first(block(x))
    kinds = itertools.product(ACTIVATE, ("softmax", "sigmoid"), (True, False))
    for activation, scoring, renormalize in kinds:
        experts = replace(traits.experts, scoring=scoring, renormalize=renormalize)  # type: ignore[arg-type]
        guess = replace(traits, experts=experts, activation=activation)
        if same(Reference(guess, weights).experts(x[0], f"layers.{index}.", experts), seen):
            return guess
    why = "The router is not a softmax or sigmoid top-k, or it scales the experts' outputs."
    raise Gap("expert routing", why, block)
