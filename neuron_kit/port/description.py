"""Traits in words, as table rows for the terminal and for a design document."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from neuron_kit.port.traits import NUMBERS, Experts, Layer, Norm, Rope, Traits, Weight

UNKNOWN = "unknown"
_LAYOUTS = {
    "qkv_blocks": "its block of a fused Q, K and V",
    "qkv_groups": "its rows of each KV head's group in a fused Q, K and V",
    "first_half": "the first half",
    "second_half": "the second half",
    "even": "the even rows",
    "odd": "the odd rows",
}
_BY_HEAD = "output rows, by query head"
_BY_KV_HEAD = "output rows, by KV head"
_SPLITS = {
    "q": _BY_HEAD,
    "k": _BY_KV_HEAD,
    "v": _BY_KV_HEAD,
    "sinks": "by query head",
    "gate": "output rows",
    "up": "output rows",
    "head": "output rows",
    "o": "input columns",
    "down": "input columns",
    "embedding": "across ranks",
}


def trait_rows(traits: Traits) -> Iterator[tuple[str, str]]:
    """What the model has. A trait that it lacks gets no row, unless that is unknown."""
    if not traits.layers:
        return
    shown: set[str] = set()

    def known(name: str, text: object = None) -> str:
        shown.add(name)
        return UNKNOWN if name in traits.unknown else str(text or getattr(traits, name))

    yield (
        "Size",
        f"{len(traits.layers)} layers, hidden size {known('hidden_size')}, "
        f"vocabulary {known('vocab_size')}",
    )
    heads = f"{known('num_heads')} query, {known('num_kv_heads')} KV, of size {known('head_dim')}"
    yield "Heads", known("num_heads", heads)
    for norm in dict.fromkeys(traits.norms.values()):
        roles = (role for role, other in traits.norms.items() if other == norm)
        yield "Norm", f"{_norm(norm)}: {', '.join(roles)}"
    wiring = f"attention and MLP in {'parallel' if traits.parallel else 'sequence'}"
    yield "Residual", known("parallel", wiring)
    yield from ((f"RoPE {n}", _rope(rope, traits.head_dim)) for n, rope in enumerate(traits.ropes))
    form = known("gated", "gated" if traits.gated else "plain")
    yield "MLP", f"{form}, {known('activation')}".replace(f", {UNKNOWN}", f", activation {UNKNOWN}")
    unmapped = [f"{UNKNOWN} for unmapped weights"] * any("bias" in k for k in traits.unmapped)
    yield "Biases", ", ".join([*traits.biases, *unmapped]) or "none"
    head = "tied to the embedding" if traits.tied_embeddings else "its own weight"
    yield "Output head", known("tied_embeddings", head)
    order = "after" if traits.qk_norm_after_rope else "before"
    optional = {
        "QK-norm": traits.qk_norm and f"over each {traits.qk_norm}, {order} RoPE",
        "Learned positions": traits.learned_positions and f"offset {traits.position_offset}",
        "ALiBi": traits.alibi_slopes and "one slope for each head",
        "Attention sinks": traits.sinks and "one logit for each head",
        "Experts": traits.experts and _experts(traits.experts, "routing" not in traits.unknown),
        "Longest sequence": traits.max_positions,
    }
    yield from ((name, str(value)) for name, value in optional.items() if value)
    for name, number in NUMBERS.items():
        if (value := getattr(traits, name)) != number.neutral:
            yield number.title, f"{value:g}"
    if rest := [name for name in traits.unknown if name not in shown]:
        yield "Unknown", ", ".join(rest)


def layer_rows(traits: Traits) -> Iterator[tuple[str, ...]]:
    """One row for each kind of layer: which they are, window, positions, scale and MLP."""
    kinds: dict[Layer, list[int]] = defaultdict(list)
    for index, layer in enumerate(traits.layers):
        kinds[layer].append(index)
    for layer, indices in kinds.items():
        cells = {
            "window": str(layer.window or "full"),
            "rope": "none" if layer.rope is None else f"RoPE {layer.rope}",
            "scale": f"{layer.scale:g}",
            "sparse": "experts" if layer.sparse else "dense",
            "intermediate_size": str(layer.intermediate_size),
        }
        *attention, kind, width = (cells | dict.fromkeys(layer.unknown, UNKNOWN)).values()
        yield _ranges(indices), *attention, f"{kind}, width {width}"


def weight_rows(traits: Traits) -> Iterator[tuple[str, ...]]:
    """Canonical name, checkpoint key, how to take it from there, and how ranks share it."""
    for name, weight in traits.weights.items():
        *_, role, kind = ["", *name.split(".")]
        split = _SPLITS.get(role, "whole")
        added_after_the_sum = kind == "bias" and split == _SPLITS["o"]
        yield name, weight.source, _taking(weight), "whole" if added_after_the_sum else split
    yield from ((UNKNOWN, key, UNKNOWN, UNKNOWN) for key in traits.unmapped)


def _taking(weight: Weight) -> str:
    steps = [
        "the expert's slice" if weight.stacked else "",
        "transposed" if weight.transposed else "",
        _LAYOUTS.get(weight.layout, ""),
    ]
    return ", then ".join(filter(None, steps)) or "as stored"


def _norm(norm: Norm) -> str:
    scale = f"scale {norm.offset:g} + weight" if norm.offset else "learned scale"
    parts = ["RMSNorm" if norm.kind == "rms" else "LayerNorm", f"epsilon {norm.eps:g}"]
    return ", ".join([*parts, scale if norm.weight else "no scale", *["bias"] * norm.bias])


def _rope(rope: Rope, head_dim: int) -> str:
    return (
        f"{'interleaved' if rope.interleaved else 'half-split'}, "
        f"{2 * len(rope.frequencies)} of {head_dim} dimensions, "
        f"slowest frequency {min(rope.frequencies, default=0):.3g}, amplitude {rope.amplitude:g}"
    )


def _experts(experts: Experts, routed: bool) -> str:
    shares = "renormalised" if experts.renormalize else "not renormalised"
    text = f"best {experts.top_k} of {experts.count}"
    text += f" by {experts.scoring}, {shares}" if routed else f", routing {UNKNOWN}"
    if experts.shared_size:
        text += f", and a {'gated ' * experts.shared_gate}shared MLP of width {experts.shared_size}"
    return text


def _ranges(indices: list[int]) -> str:
    runs = [[i for _, i in run] for _, run in groupby(enumerate(indices), lambda p: p[1] - p[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
