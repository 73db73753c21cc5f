"""Apply a weight map to a Hugging Face state dict."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from neuron_kit.port.traits import Layout, Traits, Weight

_DENSE = ("gate", "up", "down")
_SPARSE = ("router", "experts", "shared", "shared_router")


def select(rows: Tensor, layout: Layout, role: str, heads: int, kv_heads: int) -> Tensor:
    """The part of a fused tensor's first axis that belongs to `role`."""
    if layout in ("qkv_blocks", "qkv_groups"):
        groups = kv_heads if layout == "qkv_groups" else 1
        sizes = [count // groups for count in (heads, kv_heads, kv_heads)]
        parts = torch.unflatten(rows, 0, (groups, sum(sizes), -1)).split_with_sizes(sizes, dim=1)
        return parts["qkv".index(role)].flatten(0, 2)
    half = len(rows) // 2
    slices = {
        "whole": slice(None),
        "first_half": slice(half),
        "second_half": slice(half, None),
        "even": slice(0, None, 2),
        "odd": slice(1, None, 2),
    }
    return rows[slices[layout]]


def entries(traits: Traits) -> Iterator[tuple[str, str, int, Weight]]:
    """Each tensor's canonical name, source key, expert and layout."""
    for name, weight in traits.weights.items():
        in_layer = "{layer}" in name
        experts = traits.experts.count if traits.experts and "{expert}" in name else 1
        for layer in range(len(traits.layers) if in_layer else 1):
            absent = _DENSE if traits.layers[layer].sparse else _SPARSE
            if in_layer and name.split(".")[2] in absent:
                continue
            for expert in range(experts):
                place = {"layer": layer, "expert": expert}
                yield name.format(**place), weight.source.format(**place), expert, weight


def canonical_weights(traits: Traits, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    tensors = {}
    for name, source, expert, weight in entries(traits):
        tensor = state[source][expert] if weight.stacked else state[source]
        tensor = tensor.T if weight.transposed else tensor
        role = name.split(".")[-2]
        tensors[name] = select(tensor, weight.layout, role, traits.num_heads, traits.num_kv_heads)
    return tensors
