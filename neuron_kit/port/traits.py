"""What distinguishes one decoder from another, in terms that no back end owns.

`port.probe.reference` is the executable definition of every field. With `x` the residual stream
and `r` the residual multiplier, a layer is

    a = attention_output_norm(attention(attention_norm(x)))
    h = x + r * a
    m = mlp_output_norm(mlp(mlp_norm(x if parallel else h)))
    x = h + r * m

where a norm that `Traits.norms` does not list is the identity.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal, NamedTuple

Layout = Literal["whole", "qkv_blocks", "qkv_groups", "first_half", "second_half", "even", "odd"]

#: Each activation, as source code over `x`, `torch` and `F`. The probe tries these very
#: expressions, and a port is written with the one that fits.
ACTIVATIONS = {
    "silu": "F.silu(x)",
    "gelu": "F.gelu(x)",
    "gelu_tanh": 'F.gelu(x, approximate="tanh")',
    "quick_gelu": "x * torch.sigmoid(1.702 * x)",
    "relu": "F.relu(x)",
    "relu2": "F.relu(x).square()",
}


class Number(NamedTuple):
    """What the reports and the generator know of a trait that is one number."""

    title: str
    #: The value in a model that lacks the trait.
    neutral: float | None
    #: The part of the model that shows it: a key of `READABLE`.
    part: str
    #: Where a port may find it in the configuration, likeliest first. `<pattern>` stands for each
    #: numeric setting whose name matches.
    formulas: tuple[str, ...]


def _number(title: str, neutral: float | None, part: str, *formulas: str) -> Any:
    return field(default=neutral, metadata={"number": Number(title, neutral, part, formulas)})


class Unsupported(NamedTuple):
    """Something the model does that the other traits do not describe."""

    trait: str
    explanation: str
    #: `transformers/models/NAME/modeling_NAME.py:LINE`
    location: str


@dataclass(frozen=True)
class Norm:
    #: "layer" subtracts the mean first.
    kind: Literal["rms", "layer"]
    eps: float
    #: The result is scaled by `offset + weight`: 1 for Gemma.
    offset: float = 0.0
    #: Whether there is a learned scale.
    weight: bool = True
    #: Whether there is a learned shift.
    bias: bool = False


@dataclass(frozen=True)
class Rope:
    #: Radians per position, one per pair, after any scaling (llama3, YaRN, linear). The first
    #: `2 * len(frequencies)` dimensions of a head turn; the rest pass through.
    frequencies: tuple[float, ...]
    #: Pairs are (0, 1), (2, 3)... rather than (i, i + len(frequencies)).
    interleaved: bool = False
    #: Multiplies both cos and sin (YaRN, LongRoPE).
    amplitude: float = 1.0


@dataclass(frozen=True)
class Layer:
    #: Multiplies q.k before the softcap. NxDI's `softmax_scale` is its reciprocal.
    scale: float
    #: Width of the MLP, or of one expert.
    intermediate_size: int
    #: Index into `Traits.ropes`; None for a layer without rotary positions.
    rope: int | None = None
    #: A token attends to this many positions, itself included; None for all.
    window: int | None = None
    #: Whether `Traits.experts` takes the place of the MLP.
    sparse: bool = False
    #: The fields above that could not be read. Their values mean nothing, and are null in JSON.
    unknown: tuple[str, ...] = ()


UNREAD_LAYER = Layer(1.0, 0, unknown=("scale", "intermediate_size", "rope", "window", "sparse"))


@dataclass(frozen=True)
class Experts:
    count: int
    #: Experts that each token uses.
    top_k: int
    #: Applied to all the router's logits, before the best are chosen.
    scoring: Literal["softmax", "sigmoid"] = "softmax"
    #: Whether the chosen scores are divided by their sum.
    renormalize: bool = True
    #: Width of an MLP that every token also passes through; 0 for none.
    shared_size: int = 0
    #: Whether that MLP's output is multiplied by sigmoid(shared_router(x)).
    shared_gate: bool = False


@dataclass(frozen=True)
class Weight:
    """Where a canonical tensor lies in the Hugging Face model's `state_dict()`.

    Take `source`, index it by the expert if `stacked`, transpose it if `transposed`, then select
    output rows by `layout`. `port.probe.weights.canonical_weights` does just that.
    """

    #: The full key, with `{layer}` and `{expert}` to fill in.
    source: str
    #: "qkv_blocks": all of Q, all of K, all of V. "qkv_groups": for each KV head, its query
    #: heads, its K, its V (so per head without GQA). The others halve a fused gate and up.
    layout: Layout = "whole"
    #: Stored as [in, out], like GPT-2's Conv1D.
    transposed: bool = False
    #: All experts share one tensor, along its first axis.
    stacked: bool = False


@dataclass(frozen=True)
class Traits:
    """If `unsupported` is not empty, the other fields are unproven, and some may be `unknown`."""

    model_type: str
    vocab_size: int = 0
    hidden_size: int = 0
    num_heads: int = 0
    num_kv_heads: int = 0
    head_dim: int = 0
    #: The longest sequence that these traits hold for; None if the model states no limit.
    max_positions: int | None = None
    #: One entry for each layer of the model.
    layers: tuple[Layer, ...] = ()
    #: The norms that exist, by role: embedding_norm, attention_norm, attention_output_norm,
    #: mlp_norm, mlp_output_norm, q_norm, k_norm, final_norm.
    norms: dict[str, Norm] = field(default_factory=dict)
    #: The MLP reads the layer's input. Without an mlp_norm it shares attention_norm's output.
    parallel: bool = False
    #: What q_norm and k_norm span: each "head", with one weight of head_dim for all heads, or
    #: the whole "projection".
    qk_norm: Literal["head", "projection"] | None = None
    qk_norm_after_rope: bool = False
    #: Q, K and V are clamped to plus or minus this, after a QK-norm that precedes RoPE.
    clip_qkv: float | None = _number("QKV clipping", None, "attention", "<clip>")
    #: Scaled scores become `cap * tanh(scores / cap)`.
    attention_softcap: float | None = _number(
        "Attention softcap", None, "attention", "<attn.*cap|cap>"
    )
    #: Each head has a learned logit that joins the softmax and is then dropped.
    sinks: bool = False
    #: The distinct rotary embeddings, which layers refer to by index.
    ropes: tuple[Rope, ...] = ()
    #: Row `position + position_offset` of `positions.weight` is added to the scaled embedding.
    learned_positions: bool = False
    position_offset: int = 0
    #: One slope for each head: `slope * (key position - query position)` joins the scaled scores.
    alibi_slopes: tuple[float, ...] = ()
    #: down(activation(gate(x)) * up(x)) rather than down(activation(up(x))).
    gated: bool = True
    #: A key of `ACTIVATIONS`.
    activation: str = "silu"
    #: The projections with a bias, among q, k, v, o, gate, up, down, router and head.
    biases: tuple[str, ...] = ()
    experts: Experts | None = None
    embedding_multiplier: float = _number(
        "Embedding multiplier",
        1.0,
        "embedding",
        "<emb.*mult|emb.*scale|scale_emb>",
        "hidden_size**0.5",
    )
    residual_multiplier: float = _number(
        "Residual multiplier", 1.0, "layer", "<residual>", "<multiplier|scal> / depth**0.5"
    )
    #: Multiplies the head's output, before the softcap.
    logit_multiplier: float = _number("Logit multiplier", 1.0, "head", "<logit>", "1 / <logit>")
    logit_softcap: float | None = _number("Logit softcap", None, "head", "<final.*cap|cap>")
    #: The head is the embedding, so a checkpoint may lack the source of `head.weight`.
    tied_embeddings: bool = False
    #: By canonical name, each ending in `.weight` or `.bias`, matrices as [out, in]:
    #: embedding, positions, embedding_norm, final_norm, head; under `layers.{layer}.` the norms,
    #: q, k, v, o, sinks, gate, up, down, router, `experts.{expert}.` gate, up and down,
    #: `shared.` gate, up and down, and shared_router. Dense layers have only the MLP's entries,
    #: sparse layers only the router's and experts'.
    weights: dict[str, Weight] = field(default_factory=dict)
    unsupported: tuple[Unsupported, ...] = ()
    #: Those of `READABLE` that could not be read. Their values mean nothing, and are null in JSON.
    unknown: tuple[str, ...] = ()
    #: The checkpoint's keys that `weights` lacks, with `{layer}` and `{expert}` to fill in.
    unmapped: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        data = {**asdict(self), "unsupported": [gap._asdict() for gap in self.unsupported]}
        for record in (data, *data["layers"]):
            record.update({name: None for name in record["unknown"] if name in record})
        if self.experts and "routing" in self.unknown:
            data["experts"].update(scoring=None, renormalize=None)
        return data

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Traits:
        data = _known(data, {"alibi_slopes": (), "experts": None, "unmapped": ()})
        experts = {k: v for k, v in (data["experts"] or {}).items() if v is not None}
        nested: dict[str, Any] = {
            "layers": tuple(Layer(**_known(x, vars(UNREAD_LAYER))) for x in data["layers"]),
            "norms": {role: Norm(**norm) for role, norm in data["norms"].items()},
            "ropes": tuple(
                Rope(**{**rope, "frequencies": tuple(rope["frequencies"])})
                for rope in data["ropes"]
            ),
            "alibi_slopes": tuple(data["alibi_slopes"]),
            "biases": tuple(data["biases"]),
            "experts": Experts(**experts) if experts else None,
            "unmapped": tuple(data["unmapped"]),
            "weights": {name: Weight(**weight) for name, weight in data["weights"].items()},
            "unsupported": tuple(Unsupported(**gap) for gap in data["unsupported"]),
        }
        return cls(**{**data, **nested})


NUMBERS: dict[str, Number] = {f.name: f.metadata["number"] for f in fields(Traits) if f.metadata}
#: The fields of `Traits` that a probe can fail to read, by the part of the model that shows them.
#: "routing" stands for the experts' `scoring` and `renormalize`.
READABLE = {
    part: (*names, *(name for name, number in NUMBERS.items() if number.part == part))
    for part, names in {
        "embedding": ("vocab_size", "hidden_size", "learned_positions"),
        "attention": ("num_heads", "num_kv_heads", "head_dim", "qk_norm", "sinks", "alibi_slopes"),
        "mlp": ("gated", "activation", "experts", "routing"),
        "layer": ("parallel",),
        "head": ("tied_embeddings",),
    }.items()
}
EVERYTHING = tuple(name for names in READABLE.values() for name in names)


def _known(record: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    unknown = tuple(record.get("unknown", ()))
    known = {name: value for name, value in record.items() if name not in unknown}
    return {**defaults, **known, "unknown": unknown}
