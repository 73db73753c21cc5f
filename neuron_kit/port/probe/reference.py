"""A decoder built from traits alone. It defines what each trait means."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from neuron_kit.port.traits import ACTIVATIONS, Experts, Layer, Norm, Rope, Traits

ACTIVATE: dict[str, Callable[[Tensor], Tensor]] = {
    name: eval(f"lambda x: {source}", {"torch": torch, "F": functional})
    for name, source in ACTIVATIONS.items()
}


def normalize(x: Tensor, norm: Norm, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    if norm.kind == "layer":
        x = x - x.mean(-1, keepdim=True)
    x = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + norm.eps)
    x = x if weight is None else x * (norm.offset + weight)
    return x if bias is None else x + bias


def rotate(x: Tensor, rope: Rope | None, positions: Tensor) -> Tensor:
    """`x` is [position, head, dimension]."""
    if rope is None:
        return x
    pairs = len(rope.frequencies)
    angles = positions[:, None, None].float() * torch.tensor(rope.frequencies)
    cos, sin = angles.cos() * rope.amplitude, angles.sin() * rope.amplitude
    first = slice(0, 2 * pairs, 2) if rope.interleaved else slice(pairs)
    second = slice(1, 2 * pairs, 2) if rope.interleaved else slice(pairs, 2 * pairs)
    turned = x.clone()
    turned[..., first] = x[..., first] * cos - x[..., second] * sin
    turned[..., second] = x[..., second] * cos + x[..., first] * sin
    return turned


def softcap(x: Tensor, cap: float | None) -> Tensor:
    return cap * torch.tanh(x / cap) if cap else x


@dataclass(frozen=True)
class Reference:
    """Runs one sequence, without a batch axis or a cache."""

    traits: Traits
    #: By canonical name.
    weights: dict[str, Tensor]

    def logits(self, tokens: Tensor, positions: Tensor) -> Tensor:
        traits = self.traits
        x = self.weights["embedding.weight"][tokens] * traits.embedding_multiplier
        if traits.learned_positions:
            x = x + self.weights["positions.weight"][positions + traits.position_offset]
        x = self._norm(x, "", "embedding_norm")
        for index, layer in enumerate(traits.layers):
            x = self._layer(x, f"layers.{index}.", layer, positions)
        logits = self._linear(self._norm(x, "", "final_norm"), "head")
        return softcap(logits * traits.logit_multiplier, traits.logit_softcap)

    def _layer(self, x: Tensor, at: str, layer: Layer, positions: Tensor) -> Tensor:
        traits = self.traits
        normed = self._norm(x, at, "attention_norm")
        attended = self._attention(normed, at, layer, positions)
        h = x + traits.residual_multiplier * self._norm(attended, at, "attention_output_norm")
        if not traits.parallel or "mlp_norm" in traits.norms:
            normed = self._norm(x if traits.parallel else h, at, "mlp_norm")
        if layer.sparse and traits.experts:
            mixed = self.experts(normed, at, traits.experts)
        else:
            mixed = self._mlp(normed, at)
        return h + traits.residual_multiplier * self._norm(mixed, at, "mlp_output_norm")

    def _attention(self, x: Tensor, at: str, layer: Layer, positions: Tensor) -> Tensor:
        traits = self.traits
        rope = None if layer.rope is None else traits.ropes[layer.rope]

        def project(role: str) -> Tensor:
            y = self._linear(x, at + role).reshape(len(x), -1, traits.head_dim)
            if not traits.qk_norm_after_rope:
                y = head_norm(y, role)
            if traits.clip_qkv:
                y = y.clamp(-traits.clip_qkv, traits.clip_qkv)
            y = rotate(y, None if role == "v" else rope, positions)
            if traits.qk_norm_after_rope:
                y = head_norm(y, role)
            return y.repeat_interleave(traits.num_heads // y.shape[1], 1).transpose(0, 1)

        def head_norm(y: Tensor, role: str) -> Tensor:
            spanned = y.flatten(1) if traits.qk_norm == "projection" else y
            return self._norm(spanned, at, f"{role}_norm").reshape(y.shape)

        scores = softcap(project("q") @ project("k").mT * layer.scale, traits.attention_softcap)
        distance = positions[:, None] - positions
        if traits.alibi_slopes:
            scores = scores - torch.tensor(traits.alibi_slopes)[:, None, None] * distance
        hidden = (distance < 0) | (distance >= (layer.window or len(x)))
        scores = scores.masked_fill(hidden, -torch.inf)
        if traits.sinks:
            sinks = self.weights[f"{at}sinks.weight"][:, None, None]
            scores = torch.cat([scores, sinks.expand(-1, len(x), 1)], -1)
        mixed = scores.softmax(-1)[..., : len(x)] @ project("v")
        return self._linear(mixed.transpose(0, 1).flatten(1), at + "o")

    def experts(self, x: Tensor, at: str, experts: Experts) -> Tensor:
        logits = self._linear(x, at + "router")
        scores = logits.softmax(-1) if experts.scoring == "softmax" else logits.sigmoid()
        best, chosen = scores.topk(experts.top_k)
        if experts.renormalize:
            best = best / best.sum(-1, keepdim=True)
        shares = torch.zeros_like(scores).scatter(1, chosen, best)
        outputs = [self._mlp(x, f"{at}experts.{expert}.") for expert in range(experts.count)]
        mixed = (torch.stack(outputs, 1) * shares[..., None]).sum(1)
        if experts.shared_size:
            gate = self._linear(x, at + "shared_router").sigmoid() if experts.shared_gate else 1
            mixed = mixed + gate * self._mlp(x, at + "shared.")
        return mixed

    def _mlp(self, x: Tensor, at: str) -> Tensor:
        activate, up = ACTIVATE[self.traits.activation], self._linear(x, at + "up")
        inner = activate(self._linear(x, at + "gate")) * up if self.traits.gated else activate(up)
        return self._linear(inner, at + "down")

    def _linear(self, x: Tensor, name: str) -> Tensor:
        return functional.linear(
            x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias")
        )

    def _norm(self, x: Tensor, at: str, role: str) -> Tensor:
        norm = self.traits.norms.get(role)
        weight, bias = (self.weights.get(f"{at}{role}.{part}") for part in ("weight", "bias"))
        return normalize(x, norm, weight, bias) if norm else x
