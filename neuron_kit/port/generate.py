"""Write an NxD Inference port from a model's traits."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from neuron_kit.port.analysis import Analysis, analyse
from neuron_kit.port.architecture import architecture, unread
from neuron_kit.port.folder import DRIVER, MODELING, Port, write_port
from neuron_kit.port.formulas import Witness
from neuron_kit.port.model import Model
from neuron_kit.port.traits import (
    ACTIVATIONS,
    NUMBERS,
    READABLE,
    UNREAD_LAYER,
    Norm,
    Traits,
    Unsupported,
)

_TEMPLATES = Environment(
    loader=PackageLoader("neuron_kit.port", "templates/nxdi"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)

#: The activations that NxD's expert layers have.
EXPERT_ACTIVATIONS = ("silu", "gelu", "relu")
LAYER_NORMS = ("attention_norm", "attention_output_norm", "mlp_norm", "mlp_output_norm")


@dataclass(frozen=True)
class Generated:
    port: Port
    #: What the port still lacks. It refuses to load until each is written and struck off.
    gaps: tuple[Unsupported, ...]


def generate(model: Model, folder: Path, force: bool = False) -> Generated:
    name, files, traits = draft(model, analyse(model))
    port = Port(
        folder=folder,
        model=model.source,
        class_name=f"{name}ForCausalLM",
        revision=model.revision,
        traits=traits.to_json(),
    )
    return Generated(write_port(port, files, force), traits.unsupported)


def draft(model: Model, analysis: Analysis) -> tuple[str, dict[str, str], Traits]:
    """The prefix of the classes, the files, and the traits with the generator's own gaps too."""
    from neuron_kit.port.tiny import tiny_config

    traits = analysis.traits
    witnesses = [Witness.of(model.config, _completed(traits))]
    if analysis.tiny:
        witnesses.append(Witness.of(tiny_config(model.config), _completed(analysis.tiny)))
    name = "Neuron" + "".join(map(str.capitalize, re.findall("[A-Za-z0-9]+", traits.model_type)))
    files, gaps = _render(name, witnesses)
    return name, files, replace(traits, unsupported=gaps)


def _literal(text: str) -> str:
    """Text from a model's files enters the port only as a string literal."""
    return json.dumps(text, ensure_ascii=False)


def _key(source: str) -> str:
    """Source code for a checkpoint's key, as NxDI hands it to the converter."""
    literal = _literal(source.removeprefix("model."))
    if not re.search(r"\{(layer|expert)\}", literal):
        return literal
    return "f" + re.sub(r"(\{(?:layer|expert)\})|[{}]", lambda m: m[1] or m[0] * 2, literal)


def _norm_class(norm: Norm) -> str:
    words = ["Offset" * bool(norm.offset), "Unscaled" * (not norm.weight), "Biased" * norm.bias]
    return "".join(words) + ("RMSNorm" if norm.kind == "rms" else "LayerNorm")


_TEMPLATES.filters.update(py=_literal, key=_key)
_TEMPLATES.globals.update(norm_class=_norm_class, activations=ACTIVATIONS, numbers=NUMBERS)


def _completed(traits: Traits) -> Traits:
    """A probe that met a gap stops halfway. The commonest decoder is the frame for its markers."""
    if not traits.layers:
        norms = dict.fromkeys(("attention_norm", "mlp_norm", "final_norm"), Norm("rms", 1e-6))
        return replace(traits, layers=(UNREAD_LAYER,), norms=norms)
    if traits.unsupported and not traits.experts:
        traits = replace(traits, layers=tuple(replace(x, sparse=False) for x in traits.layers))
    if traits.unsupported and not {"q_norm", "k_norm"} <= traits.norms.keys():
        traits = replace(traits, qk_norm=None)
    return traits


def _render(name: str, witnesses: list[Witness]) -> tuple[dict[str, str], tuple[Unsupported, ...]]:
    traits = witnesses[0].traits
    # The search tries the very functions that the port will call.
    functions: dict[str, Any] = {}
    helpers = _TEMPLATES.get_template("positions.py.j2").render(uses=lambda _: True)
    exec(f"import torch\n{helpers}", functions)
    found = architecture(witnesses, functions)
    if not traits.hidden_size:
        found = dict.fromkeys(found)
    gaps = (*witnesses[-1].traits.unsupported, *_beyond_nxdi(traits))
    if traits.hidden_size:
        gaps += tuple(
            Unsupported(key, f"No formula over the configuration was found for {key}.", MODELING)
            for key, formula in found.items()
            if formula is None and key not in unread(traits)
        )
    formulas = {
        key: formula or f'gap("{key}, from the configuration")' for key, formula in found.items()
    }
    context = {
        "name": name,
        "t": traits,
        "f": formulas,
        "gaps": gaps,
        "unknown": _unknown(traits, found),
        "uses": lambda function: any(f"{function}(" in text for text in formulas.values()),
        "norm": _norm_names(traits),
        "qkv_bias": bool({"q", "k", "v"} & set(traits.biases)),
        "windowed": formulas["window"] != "None" and "window" not in unread(traits),
        "dense": not all(layer.sparse for layer in traits.layers),
    }
    files = {
        file: _TEMPLATES.get_template(f"{file}.j2").render(context) for file in (MODELING, DRIVER)
    }
    return files, gaps


def _unknown(traits: Traits, formulas: dict[str, str | None]) -> dict[str, list[str]]:
    """For each class of the port, what it must not take for granted.

    Sizes and the activation are left out: their markers stand in place of their values.
    """
    names = unread(traits) - {"activation"} - (formulas.keys() - {"rope", "window", "sparse"})
    extra = {"attention": ("rope", "window"), "mlp": ("sparse",)}
    parts = {
        part: [name for name in (*fields, *extra.get(part, ())) if name in names]
        for part, fields in READABLE.items()
    }
    if any("norm" in gap.trait for gap in traits.unsupported) or "parallel" in names:
        parts["layer"].append("every norm, and its place")
    return parts


def _norm_names(traits: Traits) -> dict[str, str]:
    """A layer's norms keep their Hugging Face names, so that the two read side by side."""
    names = {role: role for role in LAYER_NORMS if role in traits.norms}
    for role in names:
        weight = traits.weights.get(f"layers.{{layer}}.{role}.weight")
        own = weight and re.search(r"\{layer\}\.(\w*(?:norm|ln)\w*)\.weight$", weight.source)
        if own and own[1].isidentifier() and own[1] not in names.values():
            names[role] = own[1]
    return names


def _beyond_nxdi(traits: Traits) -> list[Unsupported]:
    """Traits that the probe can describe but these templates cannot build."""
    biases, experts = set(traits.biases), traits.experts
    reasons = {
        "expert activation": experts and traits.activation not in EXPERT_ACTIVATIONS,
        "ungated experts": experts and not traits.gated,
        "expert biases": experts and biases & {"gate", "up", "down"},
        "mixed rotary layouts": len({rope.interleaved for rope in traits.ropes}) > 1,
        "projection norm after RoPE": traits.qk_norm == "projection" and traits.qk_norm_after_rope,
    }
    return [
        Unsupported(trait, f"The generator has no NxDI code for this model's {trait}.", MODELING)
        for trait, present in reasons.items()
        if present
    ]
