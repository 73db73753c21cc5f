"""A model's traits and sizes, for the terminal."""

from __future__ import annotations

from collections.abc import Iterator

from neuron_kit.port.description import layer_rows, trait_rows
from neuron_kit.port.sizing import BUILT_INTO_NXDI, GIB, Sizing
from neuron_kit.port.traits import Traits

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
            lines += ["", title, *(f"  {name:<22}{value}" for name, value in rows)]
    lines += ["", "Cannot be generated" if traits.unsupported else "Every trait is supported."]
    for gap in traits.unsupported:
        lines += [f"  {gap.trait}: {gap.explanation}", f"    {gap.location}"]
    return "\n".join(lines)


def _traits(traits: Traits) -> Rows:
    yield from trait_rows(traits)
    for layers, window, positions, scale, mlp in layer_rows(traits):
        yield "Layers", f"{layers}: window {window}, positions {positions}, scale {scale}, {mlp}"


def _sizes(sizing: Sizing) -> Rows:
    yield "Parameters", f"{sizing.parameters:,}"
    yield "Weights", _gib(sizing.weight_bytes)
    if sizing.kv_cache_bytes is None:
        yield "KV cache", "unknown, so no instance is suggested"
        return
    yield "KV cache", _gib(sizing.kv_cache_bytes)
    for degree in sizing.degrees:
        padded = ", heads padded or repeated" if degree.padded else ""
        yield f"tp={degree.tp}", f"{_gib(degree.bytes_per_core)} a core{padded}"
    for fit in sizing.fits:
        old = " (needs Neuron 2.28 or earlier for NxDI)" if fit.instance.startswith("trn1") else ""
        yield "Smallest fit", f"{fit.instance} at tp={fit.tp}{old}"
    if not sizing.fits:
        yield "Smallest fit", "no single instance"


def _gib(size: int) -> str:
    return f"{size / GIB:,.2f} GiB"
