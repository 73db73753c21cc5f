"""An RMSNorm over a width that is split among the ranks. Copy it into the port's modeling.py."""

import torch
from neuronx_distributed.parallel_layers.layers import ColumnParallelLinear
from neuronx_distributed.parallel_layers.mappings import reduce_from_tensor_model_parallel_region


class ShardedRMSNorm(ColumnParallelLinear):
    """NxD splits only its own layers' weights, so the scale is this layer's single column."""

    def __init__(self, config, width, padded_width, eps):
        dtype = config.neuron_config.torch_dtype
        super().__init__(1, padded_width, bias=False, gather_output=False, dtype=dtype)
        self.width, self.eps = width, eps  # Padding holds zeros, and stays out of the mean.

    def forward(self, part):
        x = part.float()
        total = reduce_from_tensor_model_parallel_region(x.square().sum(-1, keepdim=True))
        return self.weight[:, 0] * (x * torch.rsqrt(total / self.width + self.eps)).to(part.dtype)


class NormBeforeOutput:
    """List it before NeuronAttentionBase in the attention's bases, and set `attn_sub_norm`."""

    def get_o_proj(self):
        o_proj = super().get_o_proj()
        return lambda x, **kwargs: o_proj(self.attn_sub_norm(x), **kwargs)
