import json
from dataclasses import replace

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from neuron_kit.port import tiny  # noqa: E402
from neuron_kit.port.model import Model  # noqa: E402
from neuron_kit.port.probe import detect  # noqa: E402
from neuron_kit.port.probe.reference import Reference  # noqa: E402
from neuron_kit.port.probe.weights import canonical_weights  # noqa: E402
from neuron_kit.port.traits import Traits  # noqa: E402

#: Unlike the tiny model in every size, yet small enough to run with real matrices.
MEDIUM = {
    "hidden_size": 144,
    "num_attention_heads": 6,
    "num_hidden_layers": 7,
    "vocab_size": 300,
    "pad_token_id": 0,
}
MLP = {"intermediate_size": 112}
GQA = {**MLP, "num_key_value_heads": 3}
WIDE = {**GQA, "head_dim": 32}
WINDOW = {"sliding_window": 11}
MOE = {**GQA, "num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 56}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 8192}
LONGROPE = {"type": "longrope", "short_factor": [1.5] * 12, "long_factor": [4.0] * 12}
GRANITE = {
    "embedding_multiplier": 12.0,
    "residual_multiplier": 0.22,
    "attention_multiplier": 0.0078125,
    "logits_scaling": 8.0,
}
CASES = [
    ("llama", {**GQA, "rope_scaling": LLAMA3, "attention_bias": True, "mlp_bias": True}),
    ("mistral", {**GQA, **WINDOW}),
    ("qwen2", {**GQA, "rope_scaling": YARN, "tie_word_embeddings": True}),
    ("qwen2", {**GQA, **WINDOW, "use_sliding_window": True, "max_window_layers": 5}),
    ("qwen3", WIDE),
    ("gemma2", {**WIDE, **WINDOW, "query_pre_attn_scalar": 20}),
    ("gemma3_text", {**WIDE, **WINDOW, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}),
    ("phi3", {**GQA, "rope_scaling": LONGROPE, "max_position_embeddings": 131072}),
    ("olmo2", GQA),
    ("granite", {**GQA, **GRANITE}),
    ("gpt_neox", MLP),
    ("gpt_neox", {**MLP, "use_parallel_residual": False}),
    ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
    ("mixtral", {**GQA, "num_local_experts": 6}),
    ("qwen3_moe", {**MOE, "mlp_only_layers": [0], "norm_topk_prob": True}),
    ("qwen2_moe", {**MOE, "shared_expert_intermediate_size": 80}),
    ("granitemoe", {**GQA, **GRANITE}),
    ("olmo", {**GQA, "clip_qkv": 1.5}),
    ("cohere2", {**GQA, **WINDOW}),
    ("glm4", WIDE),
    ("phi", {**GQA, "qk_layernorm": True}),
    ("gptj", {"rotary_dim": 8}),
    ("opt", {"ffn_dim": 112, "word_embed_proj_dim": 144}),
    ("bloom", {}),
    ("falcon", {"new_decoder_architecture": True, "num_kv_heads": 2}),
    ("gpt_bigcode", {}),
    ("smollm3", GQA),
    ("nemotron", WIDE),
    ("ministral", {**WIDE, **WINDOW}),
    ("hunyuan_v1_dense", WIDE),
]


def configure(kind, **settings):
    return transformers.AutoConfig.for_model(kind, **{**MEDIUM, **settings})


def traits_of(config):
    return detect(Model("test", config))


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.mark.parametrize(("kind", "settings"), CASES, ids=[kind for kind, _ in CASES])
def test_traits_reproduce_the_logits_of_the_full_model(kind, settings):
    config = configure(kind, **settings)
    traits = traits_of(config)
    assert traits.unsupported == ()
    assert Traits.from_json(json.loads(json.dumps(traits.to_json()))) == traits

    torch.manual_seed(1)
    full = tiny.build(config)
    tiny.randomise(full)
    tokens = torch.randint(1, 300, (40,))
    reference = Reference(traits, canonical_weights(traits, full.state_dict()))
    with torch.no_grad():
        error = reference.logits(tokens, torch.arange(40)) - full(tokens[None]).logits[0]
    assert error.abs().max() < 1e-4


def test_a_model_too_large_to_load_gets_its_real_values():
    traits = traits_of(transformers.Gemma3TextConfig(hidden_size=5376, num_hidden_layers=12))
    assert [layer.window for layer in traits.layers] == ([4096] * 5 + [None]) * 2
    assert [layer.rope for layer in traits.layers] == ([0] * 5 + [1]) * 2
    assert traits.embedding_multiplier == pytest.approx(5376**0.5)
    assert (traits.head_dim, traits.layers[0].scale, traits.vocab_size) == (256, 1 / 16, 262208)


def test_a_saved_tiny_model_has_the_same_traits(tmp_path):
    config = transformers.Gemma2Config()
    tiny.tiny_model(config, 0).save_pretrained(tmp_path)
    small, full = traits_of(transformers.AutoConfig.from_pretrained(tmp_path)), traits_of(config)
    assert small.unsupported == ()
    assert (small.norms, small.weights, small.logit_softcap) == (full.norms, full.weights, 30)
    assert small.layers[0].window < 10


def test_the_seed_decides_a_tiny_models_weights():
    config = configure("llama", **GQA)
    a, b, c = (tiny.tiny_model(config, seed).model.norm.weight for seed in (1, 1, 2))
    assert torch.equal(a, b)
    assert not torch.equal(a, c)


@pytest.mark.parametrize(
    ("kind", "settings", "trait"),
    [
        ("llama", {**GQA, "hidden_act": "mish"}, "MLP"),
        ("mamba2", {"num_heads": 6, "head_dim": 48, "n_groups": 2}, "layer"),
        (
            "deepseek_v3",
            {**MLP, "num_key_value_heads": 6, "num_hidden_layers": 2},
            "attention projections",
        ),
        ("glm4_moe", {**WIDE, "n_routed_experts": 8}, "extra weights"),
        ("phimoe", {**GQA, "num_local_experts": 4}, "expert routing"),
        ("openai-gpt", {}, "norm placement"),
        ("xglm", {}, "embedding"),
    ],
)
def test_what_no_trait_describes_is_named_with_its_source(kind, settings, trait):
    gap = traits_of(configure(kind, **settings)).unsupported[0]
    assert gap.trait == trait
    assert gap.location.startswith("transformers/models/")


def test_traits_come_from_the_code_and_not_from_the_name(monkeypatch):
    from transformers.models.llama.modeling_llama import LlamaRMSNorm

    def centred(self, x):
        return torch.nn.functional.layer_norm(x, x.shape[-1:], self.weight, None, 1e-6)

    monkeypatch.setattr(LlamaRMSNorm, "forward", centred)
    traits = traits_of(configure("llama", **GQA))
    assert traits.unsupported == ()
    assert {norm.kind for norm in traits.norms.values()} == {"layer"}


def test_a_step_that_no_probe_watches_makes_the_traits_incomplete(monkeypatch):
    from transformers.models.llama.modeling_llama import LlamaMLP

    def halved_input(self, x):
        return self.down_proj(self.act_fn(self.gate_proj(x)) * self.up_proj(x / 2))

    monkeypatch.setattr(LlamaMLP, "forward", halved_input)
    assert [gap.trait for gap in traits_of(configure("llama", **GQA)).unsupported] == [
        "incomplete traits"
    ]


def test_a_multimodal_model_reports_its_text_decoder_and_the_gap():
    text = configure("gemma3_text", **WIDE)
    traits = traits_of(transformers.Gemma3Config(text_config=text))
    assert [gap.trait for gap in traits.unsupported] == ["multimodal"]
    assert replace(traits, model_type="gemma3_text", unsupported=()) == traits_of(text)


@pytest.mark.parametrize(
    ("family", "heads"),
    [("llama", 13), ("qwen3", 13), ("qwen3", 26), ("gemma3_text", 13), ("gpt2", 13), ("bloom", 13)],
)
def test_as_many_heads_as_probed_tokens_are_told_apart(family, heads):
    sizes = {"hidden_size": 16 * heads, "num_attention_heads": heads, "num_key_value_heads": 13}
    traits = traits_of(transformers.AutoConfig.for_model(family, num_hidden_layers=2, **sizes))
    assert (traits.unsupported, traits.num_heads, traits.num_kv_heads) == ((), heads, 13)
    assert not traits.qk_norm_after_rope
