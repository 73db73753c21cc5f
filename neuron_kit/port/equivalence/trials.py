"""The models that a port is tried on. Shrinking a model hides some faults, so there are several."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from neuron_kit.port import tiny

PROMPT_LENGTH = 18
#: The token axis of a tensor is found by its size, so this and the next number are no head counts.
LENGTH = 58


@dataclass(frozen=True)
class Trial:
    label: str
    config: Any = None
    """The tiny model's configuration, or None for the published weights."""
    tp: int = 1
    dtype: str = "float32"
    long_window: bool = False


def plan(config: Any, degrees: Sequence[int], dtypes: Sequence[str], real: bool) -> Iterator[Trial]:
    """Simplest first, so that the first to fail tells what kind of fault it is."""
    weights = "real weights" if real else "tiny model"
    small = None if real else tiny.tiny_config(config)
    if "float32" in dtypes:
        if 1 in degrees:
            yield Trial(f"{weights}, float32, tp=1", small)
            if small and (long := _with_own_windows(small, config)):
                yield Trial("tiny model, its own window, float32, tp=1", long, long_window=True)
        for tp in (degree for degree in degrees if degree > 1):
            yield Trial(f"{weights}, float32, tp={tp}", small and _as_uneven(small, config, tp), tp)
    if "bfloat16" in dtypes:
        yield Trial(f"{weights}, bfloat16, tp=1", small, dtype="bfloat16")


def _with_own_windows(small: Any, config: Any) -> Any:
    windows = {name: tiny.setting(config, (name,)) or 0 for name in tiny.WINDOWS}
    longer = {name: size for name, size in windows.items() if size > LENGTH}
    if not longer:
        return None
    changed = copy.deepcopy(small)
    changed.update(longer)
    return changed


def _as_uneven(small: Any, config: Any, tp: int) -> Any:
    """Keeps the sizes that `tp` does not divide, since those are the ones that get padded."""
    changed = copy.deepcopy(small)
    stored = vars(changed)
    if vocabulary := tiny.setting(config, ("vocab_size",)):
        changed.vocab_size += (vocabulary - changed.vocab_size) % tp
    heads, few = tiny.setting(config, tiny.HEADS), tiny.setting(small, tiny.HEADS)
    kv_heads = tiny.setting(config, tiny.KV_HEADS) or heads
    if heads and few and kv_heads and (heads % tp or kv_heads % tp or tp > 2):
        for name, value in stored.items():
            if type(value) is int and name in tiny.WIDTHS:
                stored[name] = value // few * heads
            elif type(value) is int and name in (*tiny.HEADS, *tiny.KV_HEADS):
                stored[name] = heads if name in tiny.HEADS else kv_heads
    return changed


def random_model(config: Any, seed: int) -> Any:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = tiny.build(config)
        tiny.randomise(model)
    # Saving refuses some generation settings that published models have.
    model.generation_config = type(model.generation_config)()
    return model


@torch.no_grad()
def greedy_tokens(model: Any, seed: int) -> Tensor:
    """A random prompt with the vocabulary's last token in it, then the reference's own choices."""
    size = model.get_input_embeddings().num_embeddings
    tokens = torch.randint(size, (PROMPT_LENGTH,), generator=torch.Generator().manual_seed(seed))
    tokens[PROMPT_LENGTH // 2] = size - 1
    cache = None
    while len(tokens) < LENGTH:
        extra = {} if cache is None else {"past_key_values": cache}
        output = model((tokens if cache is None else tokens[-1:])[None], use_cache=True, **extra)
        cache = output.get("past_key_values")
        tokens = torch.cat([tokens, output.logits[0, -1:].argmax(-1)])
    return tokens
