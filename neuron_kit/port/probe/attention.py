"""Read the traits of attention from one layer's events."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from neuron_kit.port.probe.fitting import Findings, Gap, by_head, ratio, same, template
from neuron_kit.port.probe.hollow import LENGTH, Event
from neuron_kit.port.probe.reference import rotate
from neuron_kit.port.probe.weights import select
from neuron_kit.port.tiny import WINDOWS
from neuron_kit.port.traits import Layout, Rope, Weight

_POSITIONS = torch.arange(LENGTH)


@dataclass(frozen=True)
class Attention:
    scale: float
    rope: int | None
    window: int | None


def read_attention(found: Findings, module: Any, events: list[Event]) -> Attention:
    """`events` run from the first projection to the product with the values."""
    at = next(index for index, event in enumerate(events) if event.kind == "softmax")
    softmax, before = events[at], events[:at]
    product = [event for event in before if event.kind == "product"][-1]
    dim = product.input.shape[-1]
    q, k = by_head(product.input, dim), by_head(product.operand.mT, dim)
    clamps = [event.operand for event in before if event.kind == "clamp"]
    found.note(module, clip_qkv=float(clamps[0]) if clamps else None)
    projected = _projections(found, module, before, q.shape[1], dim, events[-1].operand)

    plain, turned = _qk_norm(found, module, before, projected, q, k)
    plain = [_clipped(found, x) for x in plain]
    rope = _rope(found, module, plain[1][:, :1], turned[1][:, :1])
    if rope and rope not in found.ropes:
        found.ropes.append(rope)
    early_scale = ratio(turned[0], rotate(plain[0], rope, _POSITIONS))

    # The last query sees the most keys. A sink is one more column.
    sinks = softmax.input.shape[-1] == LENGTH + 1
    found.note(module, sinks=sinks)
    logits = _last_rows(softmax.input)
    visible = logits[0] > -1e4
    if int(visible.sum()) < min(WINDOWS.values()):
        raise Gap("attention mask", "Attention is limited to chunks of the sequence.", module)
    if float(softmax.output[..., 0, 1:LENGTH].max()) > 0:
        raise Gap("attention mask", "Tokens attend to later tokens.", module)
    if sinks:
        path = template(before[0].name.rpartition(".")[0])
        found.weight("sinks.weight", Weight(f"{path}.sinks"))
    cap = None
    if squashed := next((event for event in before if event.kind == "tanh"), None):
        cap = found.snap(ratio(logits[:, visible], _last_rows(squashed.output)[:, visible]))
        logits = _last_rows(squashed.input) * cap
    found.note(module, attention_softcap=cap)
    dots = torch.einsum("hd,thd->ht", q[-1], k.repeat_interleave(q.shape[1] // k.shape[1], 1))
    scale = _scale_and_slopes(found, module, logits[:, visible], dots[:, visible])
    return Attention(
        found.snap(scale * early_scale, dim**-0.5),
        found.ropes.index(rope) if rope else None,
        None if visible.all() else int(visible.sum()),
    )


def _clipped(found: Findings, x: Tensor) -> Tensor:
    limit = found.values["clip_qkv"]
    return x.clamp(-limit, limit) if limit else x


def _last_rows(scores: Tensor) -> Tensor:
    return scores[..., -1, :LENGTH].reshape(-1, LENGTH)


def _projections(
    found: Findings, module: Any, events: list[Event], heads: int, dim: int, values: Tensor
) -> list[Tensor]:
    """Q and K as they leave their projections."""
    linears = [event for event in events if event.kind == "linear"]
    if len(linears) not in (1, 3) or not all(same(e.input, linears[0].input) for e in linears):
        names = ", ".join(event.name.rpartition(".")[2] for event in linears)
        why = f"Attention projects with {names}, not with Q, K and V alone."
        raise Gap("attention projections", why, module)
    kv_heads = (sum(event.output.shape[-1] for event in linears) // dim - heads) // 2
    found.note(module, num_heads=heads, num_kv_heads=kv_heads, head_dim=dim)
    if len(linears) == 3:
        linears.sort(
            key=lambda event: "qkv".find(event.name.rpartition(".")[2].lower().lstrip("w")[0])
        )
    layouts: list[Layout] = ["whole"] if len(linears) == 3 else ["qkv_blocks", "qkv_groups"]
    sources = dict(zip("qkv", linears * 3, strict=False))
    seen = by_head(values, dim)
    for layout in layouts:
        q, k, v = (
            by_head(select(e.output.reshape(LENGTH, -1).T, layout, role, heads, kv_heads).T, dim)
            for role, e in sources.items()
        )
        if same(_clipped(found, v).repeat_interleave(seen.shape[1] // kv_heads, 1), seen):
            for role, event in sources.items():
                found.map(role, event, layout)
            return [q, k]
    why = "The values are not a known slice of the projection's output."
    raise Gap("attention projections", why, module)


def _qk_norm(
    found: Findings, module: Any, events: list[Event], projected: list[Tensor], *seen: Tensor
) -> tuple[list[Tensor], list[Tensor]]:
    """Q and K on each side of the rotation."""
    norms = [event for event in events if event.kind == "norm"]
    if not norms:
        found.note(module, qk_norm=None)
        return projected, list(seen)
    if len(norms) != 2:
        raise Gap("QK-norm", f"Attention applies {len(norms)} norms, not one to Q and K.", module)
    dim = seen[0].shape[-1]
    for role, event in zip(("q_norm", "k_norm"), norms, strict=True):
        found.norm(role, event)
    inputs, outputs = [], []
    for event, before, behind in zip(norms, projected, seen, strict=True):
        # With as many heads as positions, only the values tell which axis comes first.
        given, normed = (x.reshape(LENGTH, -1, dim) for x in (event.input, event.output))
        if not (same(given, before) or same(normed, behind)):
            given, normed = by_head(event.input, dim), by_head(event.output, dim)
        inputs.append(given)
        outputs.append(normed)
    after = not same(inputs[0], projected[0])
    span = "head" if norms[0].input.shape[-1] == dim else "projection"
    found.note(module, qk_norm=span, qk_norm_after_rope=after)
    if after:
        return projected, inputs
    return outputs, list(seen)


def _rope(found: Findings, module: Any, plain: Tensor, turned: Tensor) -> Rope | None:
    if same(plain, turned):
        return None
    for rope in found.ropes:
        if same(rotate(plain, rope, _POSITIONS), turned, 2e-6):
            return rope
    width = int((plain != turned).any(0).nonzero()[:, -1].max()) + 1
    fits = []
    for frequencies in _frequencies(found.model, width):
        span = 2 * len(frequencies)
        amplitude = found.snap(ratio(turned[0, :, :span], plain[0, :, :span]))
        for interleaved in (False, True) if span <= plain.shape[-1] else ():
            rope = Rope(tuple(frequencies.tolist()), interleaved, amplitude)
            fits.append((float((rotate(plain, rope, _POSITIONS) - turned).abs().max()), rope))
    error, rope = min(fits, key=lambda fit: fit[0])
    if error > 1e-4:
        raise Gap("positions", "Keys change with position in a way that is not RoPE.", module)
    return rope


def _frequencies(model: Any, width: int) -> Iterator[Tensor]:
    """A short probe cannot measure slow frequencies, so it only chooses among candidates."""
    for name, buffer in model.named_buffers():
        if name.endswith("inv_freq"):
            yield buffer.float()
    # Some families keep a table of sines rather than its frequencies.
    yield 1.0 / getattr(model.config, "rope_theta", 10000) ** (torch.arange(0, width, 2) / width)


def _scale_and_slopes(found: Findings, module: Any, logits: Tensor, dots: Tensor) -> float:
    """Fits `logits = scale * dots + slope * key position + constant`, with a slope per head."""
    steps, dot_steps = logits.double().diff(), dots.double().diff()
    scale = ratio(steps - steps.mean(1, True), dot_steps - dot_steps.mean(1, True))
    slopes = (steps - scale * dot_steps).mean(1)
    if not same(scale * dot_steps + slopes[:, None], steps, 1e-4):
        raise Gap("attention scores", "Scores are not a scaled product of Q and K.", module)
    measured = tuple(float(f"{slope:.7g}") for slope in slopes) if slopes.max() > 1e-3 else ()
    if measured:
        # ALiBi's slopes are powers of two, with exponents in steps no finer than this.
        exact = 2 ** ((slopes.log2() * 64).round() / 64)
        measured = tuple(exact.tolist()) if same(exact, slopes, 1e-4) else measured
    known = found.values.get("alibi_slopes")
    if not (known and measured and same(torch.tensor(known), slopes, 1e-4)):
        found.note(module, alibi_slopes=measured)
    return scale
