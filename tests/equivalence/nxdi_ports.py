"""NxDI's own Qwen2 and Mixtral with one bug planted in each class. Runs inside the worker."""

import torch
from neuronx_distributed_inference.models.mixtral import modeling_mixtral as mixtral
from neuronx_distributed_inference.models.qwen2 import modeling_qwen2 as qwen2

Qwen2 = qwen2.NeuronQwen2ForCausalLM


def edited(edit, application=Qwen2):
    """The application, with `edit` applied to each of its layers."""

    class Model(application._model_cls):
        def init_model(self, config):
            super().init_model(config)
            for layer in self.layers:
                edit(layer)

    return type("Edited", (application,), {"_model_cls": Model})


class WrongKey(Qwen2):
    @staticmethod
    def convert_hf_to_neuron_state_dict(state_dict, config):
        state_dict["1.mlp.up_proj.weight"] = state_dict.pop("layers.1.mlp.up_proj.weight")
        return Qwen2.convert_hf_to_neuron_state_dict(state_dict, config)


class Untied(Qwen2):
    @staticmethod
    def update_state_dict_for_tied_weights(state_dict):
        pass


class BareConfig(qwen2.Qwen2InferenceConfig):
    def add_derived_config(self):
        self.num_cores_per_group = 1


class HandBuiltConfig(Qwen2):
    @classmethod
    def get_config_cls(cls):
        return BareConfig


class LowPrecisionAngles(torch.nn.Module):
    def __init__(self, rotary):
        super().__init__()
        self.frequencies = rotary.base ** -(torch.arange(0, rotary.dim, 2) / rotary.dim)

    def forward(self, x, position_ids):
        angles = position_ids[..., None].to(x.dtype) * self.frequencies.to(x.dtype)
        angles = torch.cat([angles, angles], -1)
        return angles.cos(), angles.sin()


def cast_early(layer):
    layer.self_attn.rotary_emb = LowPrecisionAngles(layer.self_attn.rotary_emb)


def short_layer_tuple(layer):
    layer.register_forward_hook(lambda module, args, output: output[:2])


def short_attention_tuple(layer):
    layer.self_attn.register_forward_hook(lambda module, args, output: tuple(output)[:2])


def nan_in_mlp(layer):
    layer.mlp.down_proj.register_forward_hook(lambda module, args, output: output * torch.nan)


def ignore_routing_weights(layer):
    def flatten(module, args, output):
        return output[0], torch.ones_like(output[1]), *output[2:]

    layer.mlp.router.register_forward_hook(flatten)


EarlyCast = edited(cast_early)
ShortLayerTuple = edited(short_layer_tuple)
ShortAttentionTuple = edited(short_attention_tuple)
NotANumber = edited(nan_in_mlp)
Unweighted = edited(ignore_routing_weights, mixtral.NeuronMixtralForCausalLM)
