"""The formulas by which a port reads its architecture from the configuration."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from neuron_kit.port.formulas import Formulas, Witness
from neuron_kit.port.traits import NUMBERS, Traits


def architecture(
    witnesses: Sequence[Witness], functions: Mapping[str, Any]
) -> dict[str, str | None]:
    """Source code for each value that the model has; None where no formula was found."""
    search = Formulas(witnesses, functions)
    found = {**_sizes(search), **_numbers(search), **_layers(search)}
    return found | dict.fromkeys(unread(witnesses[0].traits) & found.keys())


def unread(traits: Traits) -> set[str]:
    """The values that the probe could not read. Any formula for one would fit a placeholder."""
    names = {*traits.unknown, *(name for layer in traits.layers for name in layer.unknown)}
    return {name.removeprefix("num_") for name in names}


def _sizes(search: Formulas) -> dict[str, str | None]:
    named, find = search.named, search.for_model
    width = named("f.hidden_size|n_embd|d_model")
    heads = named("num_attention_heads|f.n_head|f.num_heads|decoder_attention_heads")
    found = {
        "vocab_size": find(lambda t: t.vocab_size, ["hf.vocab_size"]),
        "hidden_size": find(lambda t: t.hidden_size, width),
        "heads": find(lambda t: t.num_heads, heads),
        "kv_heads": find(lambda t: t.num_kv_heads, [*named("key_value_heads|kv_"), "heads"]),
        "head_dim": find(lambda t: t.head_dim, [*named("head_dim"), "hidden_size // heads"]),
        "depth": find(lambda t: len(t.layers), named("hidden_layers|n_layer|num_layers|r_layers")),
        "max_positions": find(lambda t: t.max_positions, _limits(search)),
    }
    if search.witnesses[0].traits.experts:
        shared = named("shared.*size")
        shared += [f"{n} * {size}" for n in named("shared_experts") for size in named("ate_size")]
        found["experts"] = find(lambda t: t.experts and t.experts.count, named("experts$"))
        found["top_k"] = find(lambda t: t.experts and t.experts.top_k, named("per_tok|moe.*k$"))
        found["shared_size"] = find(lambda t: t.experts and t.experts.shared_size, ["0", *shared])
    return found


def _limits(search: Formulas) -> list[str]:
    return search.named("max_position|n_positions|max_seq|n_ctx")


def _numbers(search: Formulas) -> dict[str, str | None]:
    traits, named = search.witnesses[0].traits, search.named
    candidates = {
        name: [source for formula in number.formulas for source in search.filled(formula)]
        for name, number in NUMBERS.items()
    }
    slopes = "alibi_slopes(heads)"
    candidates["alibi_slopes"] = [slopes, f"[s / head_dim**0.5 for s in {slopes}]"]
    plain = Traits(traits.model_type)
    found = {
        name: search.for_model(lambda t, name=name: getattr(t, name), options)  # type: ignore[misc]
        for name, options in candidates.items()
        if getattr(traits, name) != getattr(plain, name)
    }
    for role in traits.norms:
        found[f"{role}_eps"] = search.for_model(
            lambda t, role=role: t.norms[role].eps if role in t.norms else None,  # type: ignore[misc]
            named("eps"),
        )
    return found


def _layers(search: Formulas) -> dict[str, str | None]:
    named, find = search.named, search.for_layers
    scales = [f"{name} ** -0.5" for name in named("pre_attn")]
    scales += [*named("attention_mult|softmax_scale"), "head_dim**-0.5", "1 / head_dim"]
    scales += ["head_dim**-0.5 / (layer + 1)"]
    sizes = named("f.intermediate_size|intermediate|ffn|n_inner|dff")
    sizes += [f"{size} // 2" for size in sizes]
    sizes += [f"{factor} * hidden_size" for factor in (*named("expansion"), 4)]
    return {
        "scale": find(lambda t, i: t.layers[i].scale, scales),
        "intermediate_size": find(lambda t, i: t.layers[i].intermediate_size, sizes),
        "window": find(lambda t, i: t.layers[i].window, named("sliding_window$|window")),
        "sparse": find(lambda t, i: t.layers[i].sparse, []),
        "rope": find(_rope, _ropes(search)),
    }


def _rope(traits: Traits, layer: int) -> tuple[tuple[float, ...], float] | None:
    index = traits.layers[layer].rope
    if index is None:
        return None
    return traits.ropes[index].frequencies, float(traits.ropes[index].amplitude)


def _ropes(search: Formulas) -> list[str]:
    widths = ["head_dim", *search.named("rotary_dim"), "head_dim // 2"]
    widths += [f"int(head_dim * {part})" for part in search.named("rotary_factor|_pct")]
    bases = [*search.named("theta|base"), "10000.0"]
    plain = (f"plain_rope({base}, {width})" for base in bases for width in widths)
    return ["configured_rope(hf)", *plain]
