from types import SimpleNamespace

import boto3  # noqa: F401
import torch
import transformers
from neuronx_distributed.trace import trace
from safetensors.torch import load_file
from torch_neuronx.utils import get_platform_target
from transformers import LlamaForCausalLM

assert get_platform_target() == "trn1"


class InferenceConfig:
    def __init__(self, neuron_config, load_config):
        self.neuron_config = neuron_config
        load_config(self)

    @classmethod
    def get_neuron_config_cls(cls):
        return SimpleNamespace


class NeuronBaseForCausalLM:
    def __init__(self, path, config):
        self.path, self.config = path, config

    @classmethod
    def get_config_cls(cls):
        return InferenceConfig

    def convert(self, weights):
        return weights

    def adjust(self, logits, decoding):
        return logits

    def to_cpu(self):
        model = LlamaForCausalLM(self.config.original).eval()
        weights = self.convert(load_file(f"{self.path}/model.safetensors"))
        trace.invoke_preshard_hook(model, weights, "")
        model.load_state_dict(weights, strict=False)
        self.models = [SimpleNamespace(model=model)]

    def reset(self):
        self.cache = transformers.DynamicCache()

    def __call__(self, input_ids, attention_mask, position_ids):
        cached = self.cache.get_seq_length()
        assert attention_mask.shape[1] == (cached or input_ids.shape[1])
        model = self.models[0].model
        logits = model(input_ids, position_ids=position_ids, past_key_values=self.cache).logits
        share = logits[:, -1:] / self.config.neuron_config.tp_degree
        torch.distributed.all_reduce(share)
        return SimpleNamespace(logits=self.adjust(share, cached > 0))
