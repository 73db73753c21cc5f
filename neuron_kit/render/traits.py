"""A model's traits and sizes, for the terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from neuron_kit.port.sizing import BUILT_INTO_NXDI, GIB, Sizing
from neuron_kit.port.traits import Norm, Traits

Rows = Iterator[tuple[str, str]]


def render_analysis(source: str, traits: Traits, sizing: Sizing | None) -> str:
    built_in = "has" if traits.model_type in BUILT_INTO_NXDI else "does not have"
    lines = [f"{source} ({traits.model_type})", f"NxD Inference {built_in} this type built in."]
    proof = "partly read, not proven" if traits.unsupported else "proven on a tiny model"
    tables = {f"Traits ({proof})": list(_traits(traits))}
    if sizing:
        shape = f"{sizing.dtype}, batch {sizing.batch}, {sizing.seq_len:,} tokens"
        tables[f"Size (estimated for {shape})"] = list(_sizes(sizing))
    for title, rows in tables.items():
        if rows:
            lines += ["", title, *(f"  {name:<16}{value}" for name, value in rows)]
    lines += ["", "Cannot be generated" if traits.unsupported else "Every trait is supported."]
    for gap in traits.unsupported:
        lines += [f"  {gap.trait}: {gap.explanation}", f"    {gap.location}"]
    return "\n".join(lines)


def _traits(traits: Traits) -> Rows:
    if not traits.num_heads:
        return
    layers = traits.layers
    wiring = "parallel" if traits.parallel else "sequential"
    yield "layers", f"{len(layers)} {wiring}, hidden size {traits.hidden_size}"
    tied = "tied" if traits.tied_embeddings else "separate"
    yield "vocabulary", f"{traits.vocab_size:,}, {tied} head"
    yield "attention", f"{traits.num_heads} heads of {traits.head_dim}, {traits.num_kv_heads} KV"
    yield "scale", ", ".join(dict.fromkeys(f"{layer.scale:.6g}" for layer in layers))
    for window, count in Counter(layer.window for layer in layers if layer.window).items():
        yield "window", f"{window:,} tokens in {count} layers"
    for index, rope in enumerate(traits.ropes):
        count = sum(layer.rope == index for layer in layers)
        pairing = "interleaved" if rope.interleaved else "half-split"
        amplitude = f", amplitude {rope.amplitude:.6g}" if rope.amplitude != 1 else ""
        span = f"{2 * len(rope.frequencies)} dimensions in {count} layers"
        yield "RoPE", f"{pairing}, {span}, slowest {rope.frequencies[-1]:.3g}{amplitude}"
    for norm in dict.fromkeys(traits.norms.values()):
        roles = (role.removesuffix("_norm") for role, n in traits.norms.items() if n == norm)
        yield "norm", f"{_norm(norm)}: {', '.join(roles)}"
    widths = "/".join(dict.fromkeys(str(layer.intermediate_size) for layer in layers))
    if any(layer.intermediate_size for layer in layers):
        yield "MLP", f"{'gated' if traits.gated else 'plain'} {traits.activation}, width {widths}"
    if experts := traits.experts:
        scoring = experts.scoring + (", renormalised" if experts.renormalize else "")
        shared = f", shared width {experts.shared_size}" if experts.shared_size else ""
        yield "experts", f"{experts.top_k} of {experts.count}, {scoring}{shared}"
    optional = {
        "positions": traits.learned_positions and f"learned, offset {traits.position_offset}",
        "ALiBi": traits.alibi_slopes and f"slopes from {traits.alibi_slopes[0]:.4g}",
        "QK-norm": traits.qk_norm and f"per {traits.qk_norm}",
        "QKV clip": traits.clip_qkv,
        "sinks": traits.sinks and "one per head",
        "score softcap": traits.attention_softcap,
        "logit softcap": traits.logit_softcap,
        "biases": ", ".join(traits.biases),
        "longest input": traits.max_positions and f"{traits.max_positions:,} tokens",
    }
    yield from ((name, str(value)) for name, value in optional.items() if value)
    for name in ("embedding", "residual", "logit"):
        if (multiplier := getattr(traits, f"{name}_multiplier")) != 1:
            yield "multiplier", f"{name} {multiplier:.6g}"


def _norm(norm: Norm) -> str:
    notes = {"1 + weight": norm.offset, "no weight": not norm.weight, "bias": norm.bias}
    kind = "RMSNorm" if norm.kind == "rms" else "LayerNorm"
    return ", ".join([kind, f"eps {norm.eps:g}", *(note for note, has in notes.items() if has)])


def _sizes(sizing: Sizing) -> Rows:
    yield "parameters", f"{sizing.parameters:,}"
    yield "weights", _gib(sizing.weight_bytes)
    if sizing.kv_cache_bytes is None:
        yield "KV cache", "unknown, so no instance is suggested"
        return
    yield "KV cache", _gib(sizing.kv_cache_bytes)
    for degree in sizing.degrees:
        padded = ", heads padded or repeated" if degree.padded else ""
        yield f"tp={degree.tp}", f"{_gib(degree.bytes_per_core)} a core{padded}"
    for fit in sizing.fits:
        old = " (needs Neuron 2.28 or earlier for NxDI)" if fit.instance.startswith("trn1") else ""
        yield "smallest fit", f"{fit.instance} at tp={fit.tp}{old}"
    if not sizing.fits:
        yield "smallest fit", "no single instance"


def _gib(size: int) -> str:
    return f"{size / GIB:,.2f} GiB"
