"""Estimate a model's device memory, and find the smallest instances that hold it."""

from __future__ import annotations

import math
from dataclasses import dataclass

from neuron_kit.port.traits import Traits

GIB = 2**30
BYTES = {"bfloat16": 2, "float32": 4}
#: The share of a core's memory for weights and cache. The rest is left for code and activations.
USABLE = 0.8
DEGREES = (1, 2, 4, 8, 16, 32, 64)
#: Text decoders that NxD Inference 0.9 ships, by `model_type`.
BUILT_INTO_NXDI = frozenset(
    {"dbrx", "gemma3", "gemma3_text", "gpt_oss", "llama", "llama4", "llama4_text", "mistral"}
    | {"mixtral", "qwen2", "qwen3", "qwen3_moe"}
)


@dataclass(frozen=True)
class Instance:
    name: str
    #: Of one logical core: Trn2 pairs its cores by default.
    core_gib: int
    degrees: tuple[int, ...]


#: Smallest first in each family.
INSTANCES = (
    Instance("trn2.3xlarge", 24, (1, 2, 4)),
    Instance("trn2.48xlarge", 24, DEGREES),
    Instance("trn1.2xlarge", 16, (1, 2)),
    Instance("trn1.32xlarge", 16, (1, 2, 8, 32)),
)


@dataclass(frozen=True)
class Degree:
    tp: int
    #: Whether query heads are padded or KV heads are repeated, which wastes memory and work.
    padded: bool
    bytes_per_core: int


@dataclass(frozen=True)
class Fit:
    instance: str
    tp: int


@dataclass(frozen=True)
class Sizing:
    parameters: int
    dtype: str
    batch: int
    seq_len: int
    weight_bytes: int
    #: None, with no degrees and no fits, where the attention is not understood.
    kv_cache_bytes: int | None = None
    degrees: tuple[Degree, ...] = ()
    #: The smallest instance of each family, at the lowest degree that fits.
    fits: tuple[Fit, ...] = ()


def size_model(traits: Traits, parameters: int, dtype: str, batch: int, seq_len: int) -> Sizing:
    width = BYTES[dtype]
    weights = parameters * width
    if not traits.num_kv_heads:
        return Sizing(parameters, dtype, batch, seq_len, weights)
    # Layers with a window keep a full-length cache too.
    head_cache = 2 * len(traits.layers) * traits.head_dim * batch * seq_len * width
    # Two of a head's matrices: Q and its share of the output, or K and V.
    head_weights = 2 * len(traits.layers) * traits.head_dim * traits.hidden_size * width
    # On a device, a tied head is a copy of the embedding.
    copied = traits.tied_embeddings * traits.vocab_size * traits.hidden_size * width
    degrees = []
    for tp in DEGREES:
        if any(size % tp for size in _split_sizes(traits)):
            continue
        heads, kv_heads = _heads_per_core(traits, tp)
        spare = (heads + kv_heads) * tp - traits.num_heads - traits.num_kv_heads
        held = (weights + copied + spare * head_weights) // tp + kv_heads * head_cache
        degrees.append(Degree(tp, spare > 0, held))
    fits: dict[str, Fit] = {}
    for instance in INSTANCES:
        for degree in degrees:
            room = instance.core_gib * GIB * USABLE
            if degree.tp in instance.degrees and degree.bytes_per_core <= room:
                fits.setdefault(instance.name.partition(".")[0], Fit(instance.name, degree.tp))
    cache = traits.num_kv_heads * head_cache
    return Sizing(
        parameters, dtype, batch, seq_len, weights, cache, tuple(degrees), tuple(fits.values())
    )


def _split_sizes(traits: Traits) -> set[int]:
    shared = traits.experts.shared_size if traits.experts else 0
    return {traits.hidden_size, shared, *(layer.intermediate_size for layer in traits.layers)}


def _heads_per_core(traits: Traits, tp: int) -> tuple[int, int]:
    heads = math.ceil(traits.num_heads / tp)
    if traits.num_kv_heads % tp == 0 or tp % traits.num_kv_heads == 0:
        return heads, math.ceil(traits.num_kv_heads / tp)
    return heads, heads
